"""Jobs outlive the daemon, and nothing is lost or run twice."""
import os
import re
import random
import shutil
import signal
import sqlite3
import subprocess
import threading
import time

import pytest

from harness import ROOT, SANITIZED, Daemon, alive, handler_pool, is_connected, open_files, until
from test_usage import assert_ledger_has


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


def test_a_log_of_one_stream_resumes_inside_a_chunk(d):
    gate = d.gate()
    id = d.start().submit(f"echo a; echo b; echo aside >&2; {gate.shell}; echo c")
    until(lambda: d.output(id, "stderr"))
    log = d.popen("log", "-f", "--stream", "stdout", "--tail", 1, id, bufsize=0)
    assert log.stdout.readline() == b"b\n"
    d.kill()
    gate.open()
    until(lambda: (d.state / f"output/{id}.1.stdout").read_bytes().endswith(b"c\n"))
    d.start()
    assert (*log.communicate(), log.returncode) == (b"c\n", b"", 0)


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


def test_a_damaged_journal_costs_only_its_job(d):
    gate = d.start("max = 1").gate()
    id, _, runner = d.started(f"echo x >> {d.dir}/runs; {gate.shell}")
    d.submit(["true"])
    d.show(id)
    d.kill()
    gate.open()
    until(lambda: not alive(runner))
    for journal in d.state.glob("runners/*.journal"):
        journal.write_bytes(bytes(journal.stat().st_size))
    d.start().ok("wait", all=True)
    assert (d.states(), (d.dir / "runs").read_text()) == (["lost", "succeeded"], "x\n")


def test_one_daemon_for_each_socket_and_state_directory(d):
    d.start()
    other = Daemon(d.dir / "other")
    other.dir.mkdir()
    for shared in ({"socket": d.socket}, {"state_dir": d.state}):
        other.configure(**shared).spawn()
        assert other.process.wait() == 1 and "already" in other.log().splitlines()[-1]
    assert d.run(["true"])["state"] == "succeeded"


ODD_ROW = "INSERT INTO jobs (uid, gid, state, submitted_at, input_size, id, pool, labels) VALUES (0, 0, 1, 0, 0, %s)"
HARMS = {"newer": "PRAGMA user_version = 99", "id": ODD_ROW % "0, 'default', NULL", "pool": ODD_ROW % "2, '', NULL",
         "label": ODD_ROW % "2, 'default', '[1]'"}


@pytest.mark.parametrize("harm", [*HARMS, "header", "page", "missing"])
def test_a_store_that_cannot_be_trusted_is_refused_and_left_alone(d, harm):
    d.start().run("echo output")
    d.stop()
    store = d.state / "tpoold.db"
    if harm in HARMS:
        db = sqlite3.connect(store)
        db.executescript(HARMS[harm])
        db.close()
    elif harm == "missing":
        store.write_bytes(b"")
    else:
        with open(store, "r+b") as file:
            file.seek(0 if harm == "header" else 3 * 4096)
            file.write(b"garbage!" * 512)
    before = store.read_bytes()
    d.spawn()
    assert d.process.wait() == 1 and "cannot use the store" in d.log()
    assert store.read_bytes() == before


def first_format(d):
    fixture = ROOT / "tests/fixtures/format-1"
    shutil.copytree(fixture, d.state)
    db = sqlite3.connect(d.state / "tpoold.db")
    db.executescript((fixture / "tpoold.sql").read_text())
    db.execute("UPDATE jobs SET uid = ?", [os.geteuid()])
    for table in ("usage", "blobs"):
        db.execute(f"UPDATE {table} SET uid = ?", [os.geteuid()])
    db.commit()
    db.close()


@pytest.mark.parametrize("killed", [False, True])
def test_the_first_stored_format_opens_whole(d, killed):
    first_format(d)
    for turn in range(1, 1000 if killed and not SANITIZED else 0, 3):
        (d.dir / "counter").write_bytes(bytes(8))
        d.configure(keep_finished="never", socket="/none/socket").spawn(env={
            "LD_PRELOAD": str(d.build / "tests/libfaults.so"), "FAULT_PROGRAM": "tpoold", "FAULT_KIND": "write",
            "FAULT_TURN": str(turn), "FAULT_COUNTER": str(d.dir / "counter"), "FAULT_KILLS": "1"})
        if d.process.wait() != -signal.SIGKILL:
            assert d.log().count("from format 1") > 3
            break
    d.start(keep_finished="never")
    assert d.states() == ["succeeded", "failed", "skipped", "waiting", "waiting", "failed", "lost"]
    assert (d.output(1), d.output(2, "stderr", attempt=1)) == (b"kept\n", b"attempt 1\n")
    assert (d.show(6)["exit_code"], d.output(6)) == (6, b"only the journal knows\n")
    assert (d.jobs(label="old")[0]["id"], d.pool("frozen")["paused"]) == (1, True)
    assert d.submit(key="first", **{name: d.show(1)[name] for name in ("argv", "command", "cwd")}) == 1
    d.ok("release", ids=[4])
    assert (d.wait(4)["state"], d.output(4), d.submit(["true"])) == ("succeeded", b"from env, from stdin", 9)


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
