"""What is reported is what happened."""
import os
import shutil
import subprocess

import pytest

from harness import handler_pool, until


def test_a_process_that_outlasts_the_first_may_finish(d):
    d.start().tpool("run", "bash", "-c", "seq 100000 | tee >(sleep 0.05; gzip >f.gz) >/dev/null")
    assert d.shell("zcat f.gz | tail -n 1") == "100000\n" and d.show(1)["leftovers"] == 0


@pytest.mark.parametrize("pool, options", [("linger = never", []), ("linger = 1h", ["--linger", "10ms"])])
def test_leftovers_are_killed_and_counted(d, pool, options):
    d.start(pool).tpool("submit", *options, "-c", "sleep 600 & sleep 600 &")
    assert d.wait(1)["state"] == ("failed" if options else "succeeded") and "2 killed" in d.tpool("show")[0]


def test_a_cancel_or_a_timeout_does_not_linger(d):
    d.start("linger = 1h")
    assert d.run("sleep 600 & sleep 600", timeout=0.1)["state"] == "timed_out"
    id, *_ = d.started("sleep 600 &")
    d.ok("cancel", ids=[id])
    assert d.wait(id)["finished_at"]


def test_wait_counts_jobs_that_are_deleted_meanwhile(d):
    d.start(max_finished=1).ok("pause")
    d.pipeline([{"op": "submit", "argv": ["true"]}] * 300)
    with d.connect() as waiting:
        waiting.send({"op": "wait", "all": True})
        d.ok("resume")
        while d.pool()["finished"] < 300:
            d.ok("clean", all=True)
        assert list(waiting.reply()["counts"]) == ["succeeded"]


@pytest.mark.parametrize("command", ["wait", "list", "cancel", "retry", "clean", "hold", "release"])
def test_a_selection_of_nothing_is_not_silent(d, command):
    assert 'no pool "typo"' in d.start().tpool(command, "-p", "typo", status=1)[1]
    assert 'has the label "typo"' in d.tpool(command, "--label", "typo", status=1)[1]


@pytest.mark.parametrize("harm", ["log", "backup"])
def test_a_store_that_went_back_in_time_is_noticed(d, harm):
    d.start().run("echo first")
    d.stop()
    shutil.copy(d.state / "tpoold.db", d.dir / "backup")
    store_id = d.start().ok("hello")["store_id"]
    d.run("echo old")
    d.run("true")
    d.kill()
    wal = d.state / "tpoold.db-wal"
    wal.write_bytes(bytes(wal.stat().st_size) if harm == "log" else b"")
    if harm == "backup":
        shutil.copy(d.dir / "backup", d.state / "tpoold.db")
    assert d.start().ok("hello")["store_id"] != store_id and "GONE BACK IN TIME" in d.log()
    assert (d.run("true")["id"], d.output(4), d.output(1)) == (4, b"", b"first\n")
    assert (d.state / "forgotten-output/2.1.stdout").read_text() == "old\n"


def test_slots_stay_below_a_lowered_max(d):
    first, last = d.start("min = 4\nmax = 4").gate(), d.gate()
    ids = [d.started(gate.shell)[0] for gate in (first, first, last, last)]
    d.reload("max = 2")
    first.open()
    d.ok("wait", ids=ids[:2])
    later = [d.submit("echo $TPOOL_SLOT") for _ in range(4)]
    last.open()
    d.ok("wait", ids=later)
    assert {d.output(id) for id in later} <= {b"0\n", b"1\n"}


def test_no_shell_stands_between_a_signal_and_its_program(d):
    program = d.start().program("p", "trap 'exit 0' USR1; echo ready; while :; do :; done")
    id = d.submit(f"cd / && {program}")
    until(lambda: d.output(id))
    d.ok("signal", ids=[id], signal="USR1")
    assert d.wait(id)["state"] == "succeeded"


def test_a_handlers_cpu_time_is_its_own(d):
    busy = d.program("h", """read -r line; i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; echo '{"id":1,"result":0}'; read -r line""")
    assert d.start(handler_pool(busy, max=1)).run(pool="h", payload=0)["cpu_user"] > 0.02


def test_hints(d):
    d.start()
    assert "-c" in d.tpool("run", "echo hi > f", status=125)[1]
    assert "did you mean" not in d.tpool("set", "colour=1", status=1)[1]
    assert "TPOOL_SOCKET" in d.tpool("status", status=69, env={**d.env, "TPOOL_SOCKET": "/none"})[1]
    d.run(["true"])
    assert d.ok("show", id=1.0)["job"]["id"] == 1 and d.run(["true"], priority=3.0, after=[1.0])["priority"] == 3
    run = d.popen("run", "--retries", 1, "true", stdin=subprocess.PIPE)
    assert run.wait() == 0 and b"--stdin -" in run.stderr.read()


def test_the_deepest_payload_can_be_listed(d):
    with d.start(handler_pool("cat")).connect() as c:
        for depth, ok in ((2046, False), (1999, True)):
            c.socket.sendall(b'{"op":"submit","pool":"h","hold":true,"payload":%s}\n' % (b"[" * depth + b"]" * depth))
            assert c.reply()["ok"] == ok
    d.tpool("list")
    d.ok("cancel", all=True)


def test_a_submitters_service_does_not_reach_the_job(d):
    names = ["NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC", "LISTEN_FDS", "LISTEN_PID", "INVOCATION_ID", "KEPT"]
    out = d.start().tpool("run", "env", env={**d.env, **dict.fromkeys(names, "1")})[0]
    assert [name for name in names if name in out] == ["KEPT"]


def test_a_launcher_is_the_daemons_and_gets_words_that_srun_cannot_misread(d):
    (d.dir / "theirs").mkdir()
    d.program("theirs/srun", "echo theirs")
    d.program("theirs/own", 'echo "$@" "$SLURM_JOB_ID"')
    d.program("srun", 'for word; do [ "$word" != : ] || exit 9; done; exec "$@"')
    d.env["PATH"] = f"{d.dir}:" + d.env["PATH"]
    env = {**d.env, "PATH": f"{d.dir}/theirs:/bin", "SLURM_JOB_ID": "5"}
    assert d.start("launcher = srun").tpool("run", "own", "a", ":", "b", env=env)[0] == "a : b \n"


def test_max_total_output_counts_jobs_that_are_not_finished(d):
    def kept():
        return sum(entry.stat().st_size for entry in os.scandir(d.state / "output"))
    gate = d.start(max_total_output="100K").gate()
    id = d.submit(f"head -c 60000 /dev/zero; [ $TPOOL_ATTEMPT = 20 ] && {gate.shell}", retries=30, retry_delay=0)
    until(lambda: d.show(id)["attempt"] == 20 and d.show(id)["deleted_attempts"] == 19)
    assert kept() <= 100 << 10 and "deleted" in d.tpool("log", "--attempt", 1, id, status=1)[1]
    assert d.run("head -c 3000000 /dev/zero")["truncated"]


def test_edits_do_not_add_up(d):
    id = d.start(max_total_input="100K").submit(["true"], hold=True)
    for n in range(30):
        d.ok("edit", ids=[id], changes=dict(command=f"echo {n:10000}", stdin=f"{n:10000}"))


def test_workers_leave_descriptors_for_clients(d):
    d.configure("max = 150").spawn(prefix=["prlimit", "--nofile=128"])
    gate = d.ready().gate()
    d.pipeline([{"op": "submit", "argv": gate.argv}] * 150)
    until(lambda: "open files" in (d.pool()["error"] or ""))
    clients = [d.connect() for _ in range(20)]
    assert all(c.ok("log", id=1) for c in clients)
    gate.open()
    assert d.ok("wait", all=True)["counts"] == {"succeeded": 150}
    until(lambda: not d.pool()["error"])


def test_the_store_shrinks(d):
    d.start().pipeline([{"op": "submit", "command": f"{n:4000}", "hold": True} for n in range(3000)])
    assert (d.state / "tpoold.db").stat().st_size > 8 << 20
    d.ok("cancel", all=True)
    d.ok("clean", all=True)
    until(lambda: (d.state / "tpoold.db").stat().st_size < 1 << 20)


@pytest.mark.parametrize("op", [{"op": "cancel"}, {"op": "signal", "signal": "CONT"}])
def test_a_stop_during_a_large_change(d, op):
    d.start().started(d.gate().shell)
    d.pipeline([{"op": "submit", "argv": ["true"], "hold": True}] * 10000)
    with d.connect() as c:
        c.send({"op": "hello"}, {**op, "all": True})
        c.reply()
        assert d.stop() == 0


def test_a_blocked_submitter_is_refused_when_its_pool_gets_a_handler(d):
    d.start("[pool h]\nmax = 1\nqueue = 0\nwhen_full = block").submit(d.gate().argv, pool="h")
    with d.connect() as c:
        c.send({"op": "hello"}, {"op": "submit", "argv": ["true"], "pool": "h"})
        c.reply()
        d.reload(handler_pool("cat", max=1, queue=0, when_full="block"))
        assert c.reply()["error"] == "bad_request"
