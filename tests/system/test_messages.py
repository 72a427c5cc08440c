"""What tpool says when it waits, passes something over, or is given another tool's words."""
import json
import os
import pty
import pwd
import re
import select
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from harness import ME, alive, until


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


def test_wait_names_an_old_failure_but_not_a_hook(d):
    d.start().run("exit 3", name="last week", on_failure="false")
    until(lambda: d.states() == ["failed"] * 2)
    d.submit(["true"])
    first, hint, counts = d.tpool("wait", status=1)[1].splitlines()
    assert first.startswith("tpool: before this wait, at 2") and first.endswith("job 1 failed (exit code 3): last week")
    assert "tpool clean" in hint and counts == "tpool: 1 succeeded, 1 failed"


@pytest.mark.parametrize("command, status, said", [
    ("hold 1 3", 1, "only a job that is queued or waiting"), ("hold 2", 1, "queued or waiting"), ("retry 1", 1, "finished"),
    ("clean 1 2", 1, "finished"), ("signal CONT 2", 1, "running"), ("cancel 2", 0, "1 job had finished already"),
    ("release 1", 0, "1 job had no hold"), ("hold 3 3", 0, ""), ("retry 1 2 2 --state succeeded", 0, "")])
def test_a_job_that_cannot_be_changed(d, command, status, said):
    d.start().started(d.gate().shell)
    d.run(["true"])
    d.submit(["true"], hold=True)
    err = d.tpool(*command.split(), status=status)[1]
    assert said in err and bool(err) == bool(said)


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


def test_list_shows_out_of_memory(d):
    d.start().run([sys.executable, "-Sc", "import time; held = b'x' * (100 << 20); time.sleep(600)"], memory=30 << 20)
    assert d.tpool("list")[0].splitlines()[1].split()[4] == "OOM"


def test_show_prints_shell_text_with_its_values(d):
    script = "printf %s {1} \"<{10/}>\""
    out = d.start().tpool("sweep", "-c", script, ":::", 'a "$b"', *[":::", "x/y"] * 9)[0]
    [shown] = [line.split(None, 1)[1] for line in d.tpool("show")[0].splitlines() if line.split()[0] == "command"]
    assert "tpool_" not in shown and d.shell(shown) == out == 'a "$b"<y>'
    d.tpool("map", "-c", "true {.}", input="a.b\n")
    assert 'command  true "a"\n' in d.tpool("show")[0]


def test_hints(d):
    for theirs, ours in {"add": "submit", "kill": "cancel", "follow": "log -f", "rm": "cancel", "stash": "hold", "squeue": "list",
                         "-C": "clean", "-c": "log"}.items():
        assert f"try: tpool {ours}" in d.tpool(theirs, 1, status=2)[1]
    assert "put submit or run before it" in d.tpool("ffmpeg", status=2)[1]
    assert "put -c before it" in d.tpool("map", "--dry-run", "gzip {} | wc", input="a\n", status=2)[1]
    assert "retry" in d.start().tpool("restart", 1, status=1)[1]


@pytest.mark.skipif(ME != 0, reason="tests with other users need root")
class TestWithAnotherUser:
    @pytest.fixture
    def nobody(self, d):
        for name in ("tpool", "tpoold", "tpoold-runner"):
            shutil.copy(d.build / name, d.dir)
        d.build = d.dir
        return pwd.getpwnam("nobody")

    def test_roots_bare_wait_mentions_their_jobs(self, d, nobody):
        gate = d.start().gate()
        d.socket.chmod(0o666)
        d.tpool("submit", *gate.argv, user=nobody.pw_uid)
        until(lambda: d.states() == ["running"])
        assert "other users have 1 running job;" in d.tpool("wait")[1] and d.tpool("wait", "--all")[1] == ""
        assert d.tpool("run", d.dir / "tpool", "wait")[1].count("other users have 1 running job;") == 1

    @pytest.mark.parametrize("has_unit", [True, False])
    def test_a_user_service_has_systemd_start_the_daemon(self, d, nobody, has_unit):
        """An empty /run hides this machine's own daemon and systemd."""
        if subprocess.call(["unshare", "--mount", "true"]):
            pytest.skip("this needs a mount namespace")
        home = d.dir / "home"
        home.mkdir()
        os.chown(home, nobody.pw_uid, -1)
        d.program("systemctl", 'echo "$@" > ~/asked; ' + ("tpoold --detach > ~/unit" if has_unit else "exit 5"))
        env = {**d.env, "PATH": f"{d.dir}:/usr/bin:/bin", "HOME": str(home), "XDG_RUNTIME_DIR": str(home), "MANAGERPID": "1", "INVOCATION_ID": "1"}
        del env["TPOOL_SOCKET"]
        script = f"mount -t tmpfs run /run && setpriv --reuid {nobody.pw_uid} --regid {nobody.pw_gid} --clear-groups tpool run echo ran"
        result = subprocess.run(["unshare", "--mount", "sh", "-c", script], env=env, cwd=home, capture_output=True, text=True)
        pid = int((home / "unit").read_text().split()[1] if has_unit else re.search(r"kill (\d+)", result.stderr)[1])
        os.kill(pid, signal.SIGTERM)
        until(lambda: not alive(pid))
        assert (result.stdout, (home / "asked").read_text()) == ("ran\n", "--user start tpoold.service\n")
        assert ("systemctl --user stop" in result.stderr) == has_unit


def test_an_edited_job_is_listed_by_its_new_command(d):
    d.start().tpool("map", "-c", "echo old {}", input=b"x\n")
    assert d.tpool("edit", 1, "--", "echo", "new") == ["", ""]
    assert "echo new" in (listed := d.tpool("list")[0]) and "old" not in listed
