"""`tpool submit`: what it accepts, and when the job may start."""
import base64
import json
import os
import pty
import select
import signal
import socket
import subprocess
import time

import pytest

from harness import handler_pool, until


@pytest.fixture
def terminal():
    class Terminal:
        ours, fd = pty.openpty()
        seen = b""

        def read(self):
            while select.select([self.ours], [], [], 0)[0]:
                self.seen += os.read(self.ours, 4096)
            return self.seen.decode()

    yield Terminal()
    os.close(Terminal.ours)
    os.close(Terminal.fd)


def test_bytes_come_through_unchanged(d):
    data = bytes(range(256)) * 8000
    (d.dir / "in").write_bytes(data)
    out, err = d.start().tpool("run", "--stdin", "in", "sh", "-c", 'cat; printf %s "$1$V" >&2', "sh",
                               b"\xff' $x\n", env={**d.env, b"V": b"\xfe"})
    assert out.encode(errors="surrogateescape") == data
    assert err.encode(errors="surrogateescape") == b"\xff' $x\n\xfe"
    assert base64.b64decode(d.show(1)["argv"][4]["base64"]) == b"\xff' $x\n"


def test_a_missing_directory_fails_the_job(d):
    job = d.start().run(["true"], cwd="/no/such")
    assert (job["state"], job["error"]) == ("failed", "cannot enter directory /no/such: No such file or directory")


def test_ctrl_c_and_a_closed_pipe_cancel_a_job_that_is_followed(d):
    run = d.start().popen("submit", "--follow", "-c", "echo up; sleep 600")
    run.stdout.readline()
    run.send_signal(signal.SIGINT)
    assert (run.wait(), d.show(1)["state"]) == (-signal.SIGINT, "cancelled")
    assert d.shell("tpool submit --follow -c 'while echo y; do sleep 0.01; done' | head -1") == "y\n"
    assert d.show(2)["state"] == "cancelled"


@pytest.mark.parametrize("text", ["false &> log", "[[ a == b ]]", "echo {1..3} | grep -qx '{1..3}'", "source /dev/null; exit 3"])
def test_shell_text_ends_as_it_does_in_bash(d, text):
    status = subprocess.run(["bash", "-c", text], cwd=d.dir).returncode
    d.start().tpool("run", "-c", text, status=status)
    d.tpool("map", input=text, status=1)


def test_a_shell_takes_options(d):
    d.start().tpool("run", "--shell", "bash -o pipefail", "-c", "false | true", status=1)
    d.tpool("map", "--shell", "bash -o pipefail", "-c", "{} | true", input="false", status=1)
    assert d.tpool("run", "--shell", "sh", "-c", "echo ${BASH_VERSION-none}")[0] == d.shell("echo ${BASH_VERSION-none}", shell="sh")


def test_a_key_is_for_one_piece_of_work(d):
    d.start(handler_pool(d.build / "tests/echo-handler")).submit(["echo", "a"], key="c")
    d.submit(pool="h", payload={"a": 1, "b": 2}, key="p")
    assert (d.submit(["echo", "a"], key="c", timeout=5), d.submit(pool="h", payload={"b": 2, "a": 1}, key="p")) == (1, 2)
    for other in (dict(key="c", argv=["echo", "b"]), dict(key="c", argv=["echo", "a"], stdin="x"), dict(key="p", pool="h", payload=3)):
        assert "another key" in d.ask("submit", **other)["message"]


def test_priority_then_id_and_pause_survive_a_restart(d):
    d.start("max = 1").tpool("pause")
    for priority in (0, 5, -1, 5, 0):
        d.submit(f"echo $TPOOL_JOB_ID >> {d.dir}/order", priority=priority)
    d.tpool("edit", 3, "--priority", 9)
    d.kill()
    assert d.start().show(1)["reason"] == "pool default is paused"
    d.tpool("resume")
    d.tpool("wait")
    assert (d.dir / "order").read_text().split() == ["3", "2", "4", "1", "5"]


def test_due_times(d):
    job = d.start().run(["true"], at=(at := time.time() + 0.2))
    assert job["started_at"] >= at - 1e-4
    d.tpool("submit", "--delay", "1h", "true")
    d.tpool("submit", "--at", "2035-07-01 12:00", "true", env={**d.env, "TZ": "XXX-2"})
    before = d.jobs()
    assert before[2]["due_at"] == 2066896800
    d.kill()
    assert d.start().jobs() == before
    assert "due in" in d.tpool("show", 2)[0]
    d.tpool("edit", 2, "--delay", 0)
    assert d.wait(2)["state"] == "succeeded"
    d.tpool("submit", "--at", "2037-02-30", "true", status=2)


def test_unique_holds_only_while_unfinished(d):
    gate = d.start().gate()
    assert d.submit(gate.argv, unique="u", key="k") == 1
    d.kill()
    assert d.start().submit(["true"], unique="u") == 1
    gate.open()
    d.wait(1)
    assert (d.submit(["true"], unique="u"), d.submit(gate.argv, key="k")) == (2, 1)


def test_inside_a_job(d):
    d.start("max = 1").tpool("run", "tpool", "wait")
    assert d.tpool("run", "tpool", "run", "echo", "inner") == ["inner\n", ""]


def test_a_dry_run_checks_a_job_and_makes_none(d):
    d.start("[machine]\ncpus = 2")
    assert [d.ask("submit", argv=["true"], cpus=cpus, key="k", dry_run=True)["ok"] for cpus in (2, 3)] == [True, False] and not d.jobs()


def test_a_command_that_has_to_wait_gives_the_reason_on_a_terminal(d, terminal):
    d.start("[pool full]\nqueue = 1\nwhen_full = block")
    for pool in ("default", "full"):
        d.ok("pause", pool=pool)
    held, _ = d.submit(["true"], hold=True), d.submit(["true"], pool="full")
    commands = [["run", "true"], ["run", "--tty", "true"], ["sweep", "true", ":::", 1, 2], ["wait", held],
                ["run", "-p", "full", "true"], ["sweep", "-p", "full", "true", ":::", 1]]
    waiting = [d.popen(*command, stdin=subprocess.DEVNULL, stderr=terminal.fd) for command in commands]
    elsewhere = d.popen("wait", held)
    reasons = {"not running yet: pool default is paused": 3, "job 1 is not running yet: it is held": 1, "full queue of pool full (paused)": 2}
    until(lambda: {reason: terminal.read().count(reason) for reason in reasons} == reasons, reasons)
    d.shell("tpool resume; tpool resume full; tpool release 1")
    assert [process.wait() for process in waiting] == [0] * 6 and elsewhere.communicate() == (b"", b"")


def test_submit_passes_on_the_daemons_reason(d):
    with socket.create_server(str(d.socket), family=socket.AF_UNIX) as server:
        submit = d.popen("submit", "true")
        with server.accept()[0] as daemon:
            assert json.loads(daemon.makefile().readline())["op"] == "submit"
            daemon.sendall(b'{"ok":true,"id":7,"state":"queued","reason":"pool default is paused"}\n')
            assert submit.communicate() == (b"7\n", b"tpool: job 7 is not running yet: pool default is paused\n")


@pytest.mark.parametrize("command", [["submit"], ["sweep", "--detach"]])
def test_options_that_have_another_reading_are_refused(d, command):
    def said(*options, status=0):
        return d.tpool(*command, *options, "--delay", "1h", "true", ":::", "a", status=status)[1]
    d.start("[machine]\nmemory = 8G\ngpus = 0,1")
    assert "4096M for MiB, 4096G for GiB, or 4096B for bytes" in said("--memory", 4096, status=2)
    assert "--env cannot" in said("--gpus", 1, "--env", "CUDA_VISIBLE_DEVICES=3", status=1)
    assert "give a later time" in d.tpool(*command, "--at", "2001-01-01", "true", ":::", "a", status=2)[1]
    assert d.jobs() == []
    assert said("--memory", "4096K", "--gpus", 1) == said("--memory", 1 << 30, "--env", "CUDA_VISIBLE_DEVICES=3") == ""


def test_submit_follow_outlives_its_client(d):
    gate = d.start().gate()
    client = d.popen("submit", "--follow", "-c", f"echo first; {gate.shell}; echo second")
    assert client.stdout.readline() == b"first\n"
    client.kill()
    gate.open()
    assert d.wait(1)["state"] == "succeeded" and d.output(1) == b"first\nsecond\n"
    assert d.tpool("submit", "--follow", "-c", "echo out; exit 4", status=4)[0] == "out\n"
    d.tpool("submit", "--follow", "-p", "none", "true", status=125)


def test_hints(d):
    d.start()
    assert "-c" in d.tpool("run", "echo hi > f", status=125)[1]
    assert "did you mean" not in d.tpool("set", "colour=1", status=1)[1]
    assert "TPOOL_SOCKET" in d.tpool("status", status=69, env={**d.env, "TPOOL_SOCKET": "/none"})[1]
    d.run(["true"])
    assert d.ok("show", id=1.0)["job"]["id"] == 1 and d.run(["true"], priority=3.0, after=[1.0])["priority"] == 3
    run = d.popen("run", "--retries", 1, "true", stdin=subprocess.PIPE)
    assert run.wait() == 0 and b"--stdin -" in run.stderr.read()


def test_cwd_warn_and_durations(d):
    d.start().shell("mkdir sub")
    assert d.tpool("run", "--cwd", "sub", "--timeout", "2-01:00:00", "--warn", "usr1@0:05:00", "pwd")[0] == f"{d.dir}/sub\n"
    assert (d.show(1)["timeout"], d.show(1)["warn_before"]) == (49 * 3600, 300)
    gate = d.gate()
    maker = d.submit(f"{gate.shell}; mkdir {d.dir}/later")
    d.tpool("submit", "--after", maker, "--cwd", "later", "true")
    gate.open()
    d.tpool("wait")


def test_follow_refuses_input_that_the_job_would_not_get(d):
    assert "--stdin -" in d.start().shell("tpool submit --follow sort <<< b 2>&1", status=125) and d.jobs() == []
    assert d.shell("tpool submit --follow --stdin - sort <<< b") == "b\n"
