"""What a job is given, what is recorded of it, and how it ends."""
import base64
import os
import pwd
import signal
import subprocess

import pytest

from harness import SANITIZED, alive, handler_pool, read_pid, until


def test_bytes_come_through_unchanged(d):
    data = bytes(range(256)) * 8000
    (d.dir / "in").write_bytes(data)
    out, err = d.start().tpool("run", "--stdin", "in", "sh", "-c", 'cat; printf %s "$1$V" >&2', "sh",
                               b"\xff' $x\n", env={**d.env, b"V": b"\xfe"})
    assert out.encode(errors="surrogateescape") == data
    assert err.encode(errors="surrogateescape") == b"\xff' $x\n\xfe"
    assert base64.b64decode(d.show(1)["argv"][4]["base64"]) == b"\xff' $x\n"


def test_a_job_gets_the_callers_directory_and_umask(d):
    assert d.start().tpool("run", "-c", "pwd; umask", cwd="/usr", umask=0o27)[0] == "/usr\n0027\n"


def test_the_environment_is_the_given_one_and_is_never_shown(d):
    job = d.start().run(["/usr/bin/env"], env={"SECRET": "hunter2", "TPOOL_JOB_ID": "9"})
    assert sorted(d.output(1).decode().split()) == [
        "SECRET=hunter2", "TPOOL_ATTEMPT=1", "TPOOL_BATCH_SLOT=1", "TPOOL_JOB_ID=1", "TPOOL_POOL=default", "TPOOL_SLOT=0",
        f"TPOOL_SOCKET={d.socket}"]
    assert "hunter2" not in str(job) + d.log()


def test_the_defaults_are_those_of_a_login(d):
    user = pwd.getpwuid(os.getuid())
    directory = os.path.realpath(user.pw_dir) if os.path.isdir(user.pw_dir) else "/"
    d.start().run('echo "$USER"; echo "$HOME"; pwd -P')
    assert d.output(1).decode().splitlines() == [user.pw_name, user.pw_dir, directory]


def test_a_job_starts_clean(d):
    d.configure().spawn(preexec_fn=lambda: signal.signal(signal.SIGUSR1, signal.SIG_IGN),
                        pass_fds=[os.dup2(os.open("/dev/null", os.O_RDONLY), 77)])
    os.close(77)
    d.ready().run(["grep", "-E", "SigBlk|SigIgn", "/proc/self/status"])
    assert d.output(1).split()[1::2] == [b"0" * 16] * 2
    d.run("ls /proc/$$/fd; [ $(cut -d' ' -f6 /proc/$$/stat) = $$ ] && echo leader")
    assert d.output(2).split() == [b"0", b"1", b"2", b"leader"]


def test_usage_is_recorded(d):
    job = d.start().run(["python3", "-c", "import time\nx = b'x' * 50_000_000\nwhile time.process_time() < 0.1: pass"])
    assert job["max_rss"] > 50_000_000 and job["cpu_user"] + job["cpu_system"] >= 0.09
    assert job["submitted_at"] <= job["started_at"] <= job["finished_at"]


@pytest.mark.parametrize("arguments, status, complaint", [
    (["true"], 0, ""),
    (["-c", "exit 42"], 42, ""),
    (["-c", "kill -USR1 $$"], -signal.SIGUSR1, ""),
    (["--timeout", "50ms", "sleep", "600"], 124, "timed_out"),
    (["no-such-program"], 127, "cannot run no-such-program: No such file"),
    (["/etc/passwd"], 126, "Permission denied"),
    (["-p", "none", "true"], 125, "no pool"),
    (["--bogus", "true"], 125, "--bogus"),
])
def test_run_exits_as_the_job_did(d, arguments, status, complaint):
    assert complaint in d.start().tpool("run", *arguments, status=status)[1]


def test_a_missing_directory_fails_the_job(d):
    job = d.start().run(["true"], cwd="/no/such")
    assert (job["state"], job["error"]) == ("failed", "cannot enter directory /no/such: No such file or directory")


@pytest.mark.parametrize("ending", ["succeeded", "cancelled"])
def test_no_process_is_left_behind(d, ending):
    gate = d.start("kill_grace = 50ms").gate()
    id = d.submit(f"""(setsid sh -c 'trap "" TERM; echo $$ > pid; sleep 600' &); {gate.shell}""", cwd=str(d.dir))
    stray = read_pid(d.dir / "pid")
    gate.open() if ending == "succeeded" else d.ok("cancel", ids=[id])
    assert d.wait(id)["state"] == ending
    assert not alive(stray)


def test_a_thousand_children_are_ended(d):
    d.start().run("for i in $(seq 1000); do setsid sleep 600 & echo $!; done")
    pids = d.output(1).split()
    assert len(pids) == 1000 and not any(alive(int(pid)) for pid in pids)


def test_cancel_asks_before_it_kills(d):
    d.start("kill_grace = 1h")
    id = d.submit("trap 'echo bye; exit 0' TERM; echo up; while :; do sleep 0.01; done")
    until(lambda: d.output(id))
    d.ok("cancel", ids=[id])
    assert (d.wait(id)["state"], d.output(id)) == ("cancelled", b"up\nbye\n")


def test_output_past_the_limit_is_dropped_and_marked(d):
    job = d.start("max_output = 1K").run("head -c 300000 /dev/zero; echo e >&2")
    assert (job["state"], job["stdout_bytes"], job["stderr_bytes"], job["truncated"]) == ("succeeded", 1024, 2, True)


def test_log_options(d):
    d.start().run("seq 100000; echo a >&2; printf b >&2")
    assert d.tpool("log", "--tail", 2) == ["99999\n100000\n", "a\nb"]
    assert d.tpool("log", "--tail", 1, "--stream", "stderr", 1) == ["", "b"]
    assert d.output(1, offset=588888) == b"100000\n"
    assert d.ask("log", id=1, attempt=2)["error"] == "not_found"


def test_ctrl_c_and_a_closed_pipe_cancel_a_job_that_is_followed(d):
    run = d.start().popen("submit", "--follow", "-c", "echo up; sleep 600")
    run.stdout.readline()
    run.send_signal(signal.SIGINT)
    assert (run.wait(), d.show(1)["state"]) == (-signal.SIGINT, "cancelled")
    assert d.shell("tpool submit --follow -c 'while echo y; do sleep 0.01; done' | head -1") == "y\n"
    assert d.show(2)["state"] == "cancelled"


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has to be the first library")
def test_timers_hold_when_the_wall_clock_jumps(d):
    (d.dir / "jump").write_text("0")
    d.configure().spawn(env={"LD_PRELOAD": str(d.build / "tests/libfaults.so"), "CLOCK_JUMP_FILE": str(d.dir / "jump")})
    far = d.ready().submit(["true"], delay=1000)
    patient = d.submit(d.gate().argv, timeout=1000)
    (d.dir / "jump").write_text("5000")
    assert d.run(["true"], delay=0.05)["submitted_at"] > d.show(far)["due_at"]
    soon = d.submit(["sleep", "600"], delay=0.1, timeout=0.1)
    (d.dir / "jump").write_text("-5000")
    assert d.wait(soon)["state"] == "timed_out"
    assert (d.show(far)["state"], d.show(patient)["state"]) == ("waiting", "running")


@pytest.mark.parametrize("text", ["false &> log", "[[ a == b ]]", "echo {1..3} | grep -qx '{1..3}'", "source /dev/null; exit 3"])
def test_shell_text_ends_as_it_does_in_bash(d, text):
    status = subprocess.run(["bash", "-c", text], cwd=d.dir).returncode
    d.start().tpool("run", "-c", text, status=status)
    d.tpool("map", input=text, status=1)


def test_a_shell_takes_options(d):
    d.start().tpool("run", "--shell", "bash -o pipefail", "-c", "false | true", status=1)
    d.tpool("map", "--shell", "bash -o pipefail", "-c", "{} | true", input="false", status=1)
    assert d.tpool("run", "--shell", "sh", "-c", "echo ${BASH_VERSION-none}")[0] == d.shell("echo ${BASH_VERSION-none}", shell="sh")


def test_what_a_job_leaves_at_work_may_finish(d):
    work = "for i in $(seq 15); do echo $i; sleep 0.1; done"
    job = d.start("linger = 1s").run(f"({work}) > {d.dir}/out &")
    assert (job["state"], job["leftovers"], len((d.dir / "out").read_text().split())) == ("succeeded", 0, 15)


@pytest.mark.parametrize("text, linger, state", [
    ("sleep 600 &", 0.05, "failed"), ("sleep 600 &", 0, "succeeded"),
    ("setsid sh -c 'touch left; exec sleep 600' & until [ -e left ]; do sleep 0.01; done", 0.05, "succeeded")])
def test_a_job_fails_if_a_process_of_its_session_had_to_be_killed(d, text, linger, state):
    job = d.start().run(text, linger=linger, cwd=str(d.dir))
    assert (job["state"], job["leftovers"], "killed" in (job["error"] or "")) == (state, 1, state == "failed")


def test_a_job_has_its_submitters_limits_and_nice_value(d):
    before, show = "ulimit -s 30000 -n 512; ulimit -Sc 0; renice -n 7 $$ >/dev/null", "ulimit -Sa; ulimit -Ha; nice"
    d.start().shell(f"{before}; tpool submit --on-finish '{show}' -c '{show}'")
    until(lambda: d.states() == ["succeeded"] * 2)
    assert d.output(1).decode() == d.output(2).decode() == d.shell(f"{before}; {show}")


def test_a_key_is_for_one_piece_of_work(d):
    d.start(handler_pool(d.build / "tests/echo-handler")).submit(["echo", "a"], key="c")
    d.submit(pool="h", payload={"a": 1, "b": 2}, key="p")
    assert (d.submit(["echo", "a"], key="c", timeout=5), d.submit(pool="h", payload={"b": 2, "a": 1}, key="p")) == (1, 2)
    for other in (dict(key="c", argv=["echo", "b"]), dict(key="c", argv=["echo", "a"], stdin="x"), dict(key="p", pool="h", payload=3)):
        assert "another key" in d.ask("submit", **other)["message"]
