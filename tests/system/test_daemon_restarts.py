"""Jobs outlive the daemon, and nothing is lost or run twice."""
import os
import random
import re
import signal
import struct
import subprocess
import threading
import time

import pytest

from harness import SANITIZED, Daemon, alive, handler_pool, is_connected, open_files, until
from ledger import assert_ledger_has

OUTCOME = ("id", "state", "attempt", "exit_code", "hold", "after", "after_any", "subject", "error", "priority", "labels")


def operation(chance, ids):
    """A request about the latest of those jobs. Each job's result depends only on its attempt."""
    def some():
        return chance.choice(ids[-6:])
    fields = {name: value for name, value, odds in [
        ("after", [some()], 0.4), ("after_any", [some()], 0.2), ("after_failure", [some()], 0.1),
        ("priority", 1, 0.1), ("labels", ["l"], 0.3),
        ("cpus", 1, 0.3), ("delay", chance.choice([0, 3600]), 0.15)] if chance.random() < odds}
    op = chance.choice(["submit"] * 6 + ["retry", "release"] * 2 + ["edit", "edit", "cancel", "hold", "clean"])
    if op == "submit":
        fields |= {name: value for name, value, odds in [
            ("hold", True, 0.3), ("unique", "u", 0.2), ("retries", 1, 0.2)] if chance.random() < odds}
        return {"op": op, "command": f"exit $((({chance.randint(0, 2)} + TPOOL_ATTEMPT) % 3 == 0))", "retry_delay": 0, **fields}
    return {"op": op, "ids": [some()], "changes": {"delay": 0, **fields}} if op == "edit" else {"op": op, "ids": [some()]}


def is_at_rest(d):
    return not any(job["state"] != "waiting" or "about to" in (d.show(job["id"])["reason"] or "about to") for job in d.jobs(state=["waiting", "queued", "running"]))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_running_job_is_adopted(d, how):
    gate = d.start("max = 1").gate()
    id, *_ = d.started(f"echo before; {gate.shell}; echo after; exit 7")
    queued = d.submit(["true"])
    d.stop(how)
    assert d.start().states() == ["running", "queued"]
    gate.open()
    assert (d.wait(id)["exit_code"], d.output(id)) == (7, b"before\nafter\n")
    assert d.wait(queued)["state"] == "succeeded"


def test_results_and_timeouts_need_no_daemon(d):
    gate = d.start("max = 3").gate()
    _, _, first = d.started(f"{gate.shell}; exit 3")
    _, _, second = d.started("sleep 600", timeout=1)
    cancelled, *_ = d.started("sleep 600")
    d.kill()
    gate.open()
    until(lambda: not alive(first) and not alive(second))
    d.start().ok("cancel", ids=[cancelled])
    d.wait(cancelled)
    assert d.states() == ["failed", "timed_out", "cancelled"]


def unread_bytes(pid, fd):
    inode = os.readlink(f"/proc/{pid}/fd/{fd}").strip("socket:[]")
    rows = [line.split() for line in subprocess.check_output(["ss", "-xH"], text=True).splitlines()]
    return next(int(row[2]) for row in rows if row[5] == inode)


def test_a_job_sent_just_before_the_crash_runs_once(d):
    _, _, runner = d.start("max = 1").started("true")
    d.wait(1)
    os.kill(runner, signal.SIGSTOP)
    id = d.submit(f"echo x >> {d.dir}/runs")
    until(lambda: unread_bytes(runner, 3) > 0, "the order to reach the runner")
    d.kill()
    d.spawn()
    # The new daemon has seen a journal without the job, and must not take that for the last word.
    until(lambda: any(name.endswith(".journal") for name in open_files(d.process.pid)))
    os.kill(runner, signal.SIGCONT)
    assert (d.ready().wait(id)["state"], (d.dir / "runs").read_text()) == ("succeeded", "x\n")


def test_clients_ride_out_restarts_without_losing_a_byte(d):
    script = f"i=0; while [ ! -e {d.dir}/stop ]; do i=$((i+1)); echo $i; echo $i >&2; sleep 0.002; done; exit 9"
    run = d.start().popen("submit", "--follow", "-c", script)
    until(d.jobs)
    log, wait = d.popen("log", "-f", 1), d.popen("wait", 1)
    first = [client.stdout.raw.read(1) for client in (run, log)]
    until(lambda: is_connected(wait.pid))
    for how in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        d.stop(how)
        size = len(d.start().output(1))
        until(lambda: len(d.output(1)) > size + 50)
    (d.dir / "stop").touch()
    d.wait(1)
    for start, client, status in zip(first, (run, log), (9, 0)):
        out, err = client.communicate()
        assert (start + out, err, client.returncode) == (d.output(1), d.output(1), status)
    assert wait.wait() == 1


def test_a_repeated_submission_follows_the_first(d):
    d.start().tpool("run", "--key", "k", "-c", "echo once | tee -a runs")
    d.reload(sync="normal")
    assert d.tpool("run", "--key", "k", "-c", "echo once | tee -a runs")[0] == (d.dir / "runs").read_text() == "once\n"
    assert d.tpool("run", "echo", "next")[0] == "next\n"
    d.kill()
    assert d.start().states() == ["succeeded"] * 2


@pytest.mark.parametrize("on_stop, state", [("drain", "succeeded"), ("cancel", "cancelled")])
def test_on_stop(d, on_stop, state):
    gate = d.start("max = 1", on_stop=on_stop).gate()
    _, pid, _ = d.started(gate.shell)
    d.submit(["true"])
    d.process.terminate()
    if on_stop == "drain":
        until(lambda: "stopping" in d.log())
        assert d.ask("submit", argv=["true"])["error"] == "stopping"
        gate.open()
    assert d.process.wait() == 0 and not alive(pid)
    restarted = time.time()
    assert d.start().show(1)["state"] == state
    assert d.wait(2)["started_at"] > restarted


def test_a_stop_that_drains_leaves_a_job_that_waits_for_one_that_cannot_start(d):
    gate = d.start("max = 4", on_stop="drain").gate()
    held, busy = d.submit(["true"], hold=True), d.started(gate.shell)[0]
    waiters = [d.started(f"exec tpool wait {id}", env=d.env) for id in (held, busy)]
    d.process.terminate()
    until(lambda: "stopping" in d.log())
    gate.open()
    assert d.process.wait() == 0 and "cannot start now" in d.log() and not alive(waiters[1][1])
    assert d.start().states() == ["waiting", "succeeded", "running", "succeeded"]
    d.ok("release", ids=[held])
    assert d.wait(waiters[0][0])["state"] == "succeeded"


@pytest.mark.parametrize("daemon_too", [False, True])
def test_a_killed_runner_loses_its_job_and_ends_it_before_the_retry(d, daemon_too):
    d.start()
    script = "[ $TPOOL_ATTEMPT = 1 ] || exit 0; sleep 600 & echo $!; wait"
    id, pid, runner = d.started(script, retries=1, retry_delay=0)
    child = int(until(lambda: d.output(id)))
    if daemon_too:
        d.kill()
    os.kill(runner, signal.SIGKILL)
    if daemon_too:
        d.start()
    job = d.wait(id)
    assert (job["attempts"][0]["state"], job["state"]) == ("lost", "succeeded")
    assert not alive(pid) and not alive(child)


def test_an_idle_runner_that_dies_costs_nothing(d):
    _, _, runner = d.start("max = 1").started("true")
    d.wait(1)
    os.kill(runner, signal.SIGKILL)
    until(lambda: not alive(runner))
    assert d.run(["true"])["state"] == "succeeded"


def test_one_daemon_for_each_socket_and_state_directory(d):
    d.start()
    other = Daemon(d.dir / "other")
    other.dir.mkdir()
    for shared in ({"socket": d.socket}, {"state_dir": d.state}):
        other.configure(**shared).spawn()
        assert other.process.wait() == 1 and "already" in other.log().splitlines()[-1]
    assert d.run(["true"])["state"] == "succeeded"


def test_random_kills_lose_and_double_nothing(d):
    kills = int(os.environ.get("TPOOLD_KILLS", 50))
    chance = random.Random(int(os.environ.get("TPOOLD_SEED", 1)))
    handler = d.dir / "handler"
    handler.write_text("""while read -r line; do id=${line#*:}; id=${id%%,*}; echo $id >> "$1"
                          echo "{\\"id\\":$id,\\"result\\":$id}"; done""")
    d.start("max = 4\n" + handler_pool(f"sh {handler} {d.dir}/runs", max=2), max_finished=10**7)
    acknowledged, stop = {}, threading.Event()

    def client(name):
        number = 0
        while True:
            work = {"command": f"echo $TPOOL_JOB_ID >> {d.dir}/runs; sleep 0.0{number % 3}; exit {number % 7}"}
            try:
                id = d.submit(key=f"{name}-{number}", **({"pool": "h", "payload": 0} if name == 0 else work))
            except OSError:
                time.sleep(0.005)
                continue
            acknowledged[id] = ("result", id) if name == 0 else ("exit_code", number % 7)
            number += 1
            if stop.wait(0.015):
                return

    clients = [threading.Thread(target=client, args=[name], daemon=True) for name in range(4)]
    gate = d.gate()
    acknowledged[d.started(f"echo $TPOOL_JOB_ID >> {d.dir}/runs; {gate.shell}; exit 9")[0]] = ("exit_code", 9)
    for thread in clients:
        thread.start()
    for turn in range(kills):
        # The other kills may hit the daemon while it starts. On a slow machine, all would.
        if turn % 3 == 0:
            d.ready()
        time.sleep(chance.uniform(0, 0.15))
        assert d.process.poll() is None, d.log()
        d.kill()
        d.spawn()
    d.ready()
    gate.open()
    stop.set()
    for thread in clients:
        thread.join()
    d.ok("wait", all=True)
    jobs = d.jobs()
    adopted = sum(map(int, re.findall(r"of which (\d+) are still running", d.log())))
    print(f"{kills} kills, {len(jobs)} jobs, {adopted} adoptions")
    assert adopted > kills / 5
    assert sorted(map(int, (d.dir / "runs").read_text().split())) == sorted(acknowledged) == [j["id"] for j in jobs]
    for job in jobs:
        field, value = acknowledged[job["id"]]
        assert job[field] == value, job
    assert_ledger_has(d, jobs)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TPOOLD_SEEDS", 2))))
def test_the_same_operations_end_the_same_with_and_without_restarts(d, seed):
    other = Daemon(d.dir / "other")
    other.dir.mkdir()
    chance = random.Random(seed)
    try:
        for daemon in (d, other):
            daemon.start("[machine]\ncpus = 2", sync="normal").run(["true"])
        for step in range(20 if SANITIZED else 80):
            ids = [job["id"] for job in d.jobs()]
            request = operation(chance, ids) if ids else {"op": "submit", "argv": ["true"]}
            replies = [daemon.pipeline([request])[0] for daemon in (d, other)]
            if chance.random() < 0.5:
                (other.kill if chance.random() < 0.7 else other.stop)()
                other.start()
            assert [replies[0].get(key) for key in ("error", "id", "count")] == [replies[1].get(key) for key in ("error", "id", "count")]

            def outcomes(daemon):
                return is_at_rest(daemon) and [[job[key] for key in OUTCOME] for job in daemon.jobs()]
            until(lambda: (found := outcomes(d)) is not False and found == outcomes(other), f"the same after step {step}, {request}")
    finally:
        other.close()


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has to be the first library")
def test_an_edit_is_whole_whichever_sync_the_daemon_dies_at(d):
    d.start().ok("pause")
    held, child = d.submit(["true"], hold=True), d.submit(["true"])
    d.stop()
    (d.dir / "counter").write_bytes(struct.pack("q", 1 << 30))
    d.spawn(env={"LD_PRELOAD": str(d.build / "tests/libfaults.so"), "FAULT_PROGRAM": "tpoold", "FAULT_KIND": "sync",
                 "FAULT_TURN": "1", "FAULT_COUNTER": str(d.dir / "counter"), "FAULT_KILLS": "1"})
    d.ready().ok("limit", label="all earlier writes are stored", most=1)
    with open(d.dir / "counter", "r+b") as counter:
        counter.write(bytes(8))
    with pytest.raises(ConnectionError):
        d.ask("edit", ids=[child], changes=dict(after=[held]))
    d.process.wait()
    d.start().ok("resume")
    d.run(["true"])
    assert (d.show(child)["after"], d.show(child)["state"]) == ([held], "waiting")


@pytest.mark.parametrize("op", [{"op": "cancel"}, {"op": "signal", "signal": "CONT"}])
def test_a_stop_during_a_large_change(d, op):
    d.start().started(d.gate().shell)
    d.pipeline([{"op": "submit", "argv": ["true"], "hold": True}] * 10000)
    with d.connect() as c:
        c.send({"op": "hello"}, {**op, "all": True})
        c.reply()
        assert d.stop() == 0


def test_stop(d):
    d.start().tpool("stop")
    assert not alive(d.process.pid) and d.process.wait() == 0
    assert "no daemon to stop" in d.tpool("stop", status=69)[1]
