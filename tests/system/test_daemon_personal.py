"""A user's own daemon: how it is started and found."""
import os
import pwd
import re
import shutil
import signal
import subprocess

import pytest

from accounts import ONE, TWO, needs_root, public_programs
from harness import ME, alive, open_files, until


@needs_root
def test_a_users_own_daemon_needs_no_config_and_serves_only_them(d):
    d.build = public_programs(d)
    home = d.dir / "home"
    home.mkdir()
    os.chown(home, ONE.pw_uid, ONE.pw_gid)
    env = {**d.env, "HOME": str(home), "TPOOL_SOCKET": ""}
    them = {"user": ONE.pw_uid, "group": ONE.pw_gid, "env": env}
    with subprocess.Popen([d.build / "tpoold"], stderr=subprocess.PIPE, **them) as daemon:
        assert b"listening" in daemon.stderr.readline()
        assert d.tpool("run", "id", "-un", **them)[0] == ONE.pw_name + "\n"
        assert "only" in d.tpool("--socket", home / ".local/state/tpoold/tpoold.sock", "status", status=1)[1]
        daemon.terminate()


@needs_root
def test_twenty_first_commands_start_one_daemon(d):
    subprocess.run(["meson", "install", "--no-rebuild", "-C", d.build, "--destdir", d.dir], check=True, capture_output=True)
    home = d.dir / "home"
    home.mkdir()
    os.chown(home, TWO.pw_uid, -1)
    env = {**{k: v for k, v in d.env.items() if k != "TPOOL_SOCKET"}, "HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
    if os.path.exists("/run/tpoold.sock") or os.path.exists("/run/systemd/system") and subprocess.call(["systemctl", "cat", "tpoold"]) == 0:
        pytest.skip("this machine has a tpoold of its own")
    d.build = d.dir / "usr/local/bin"
    options = {"env": env, "user": TWO.pw_uid, "group": TWO.pw_gid, "extra_groups": []}
    d.tpool("list", status=69, **options)
    d.tpool("submit", "true", status=69, **{**options, "env": {**env, "TPOOL_AUTOSTART": "0"}})
    with open(d.dir / "callers-file", "w") as file:
        callers = [d.popen("sweep", "echo", ":::", n, pass_fds=[file.fileno()], **options) for n in range(20)]
    outputs, errors = zip(*(caller.communicate() for caller in callers))
    [pid] = map(int, re.findall(rb"as process (\d+)", b"".join(errors)))
    try:
        assert outputs == tuple(b"%d\n" % n for n in range(20))
        assert os.readlink(f"/proc/{pid}/cwd") == "/" and os.getsid(pid) == pid
        assert not [name for name in open_files(pid) if "callers-file" in name or "pipe:" in name and name in open_files("self")]
        log = home / ".local/state/tpoold/tpoold.log"
        os.truncate(log, 1 << 20)
        d.tpool("run", "false", status=1, **options)
        assert "job 21 of pool default ended as failed: exit code 1" in log.read_text() and log.stat().st_size < 999
    finally:
        os.kill(pid, signal.SIGTERM)
        until(lambda: not alive(pid))


@pytest.fixture
def own(d):
    """Runs tpool as an ordinary user with a home, and so with a daemon of their own."""
    home = d.dir / "home"
    home.mkdir(mode=0o777)
    home.chmod(0o777)
    pids = []

    def tpool(*words, prefix=(), **variables):
        env = {name: value for name, value in d.env.items() if name != "TPOOL_SOCKET"} | {"HOME": str(home), "TPOOL_AUTOSTART": "1"} | variables
        done = subprocess.run([*prefix, "setpriv", "--reuid=41003", "--regid=41003", "--clear-groups", "tpool", *words], env=env, cwd=home,
                              capture_output=True, text=True, stdin=subprocess.DEVNULL)
        pids.extend(map(int, re.findall(r"as process (\d+)", done.stderr)))
        assert done.returncode == 0, done
        return done.stdout

    tpool.home, tpool.pids = home, pids
    yield tpool
    for pid in filter(alive, pids):
        os.kill(pid, signal.SIGTERM)
        until(lambda: not alive(pid))


@needs_root
def test_a_users_daemon_is_found_after_a_logout(d, own):
    def log_in(name):
        (d.dir / name).mkdir()
        os.chown(d.dir / name, 41003, 41003)
        return {"XDG_RUNTIME_DIR": str(d.dir / name)}

    gate = d.gate()
    own("submit", "-c", f"{gate.shell}; tpool submit --follow echo nested", **log_in("run"))
    assert (d.dir / "run/tpoold.sock").is_socket()
    subprocess.run(["rm", "-r", d.dir / "run"], check=True)
    assert "running" in until(lambda: "running" in own("list") and own("list", **log_in("other")))
    gate.open()
    own("wait", "1", **log_in("run"))
    assert own("log", "1") == "nested\n" and len(own.pids) == 1
    until((d.dir / "run/tpoold.sock").is_socket)


@needs_root
def test_each_machine_has_a_state_of_its_own_in_a_shared_home(d, own):
    def on(host):
        return ["unshare", "-u", "sh", "-c", f'echo {host} > /proc/sys/kernel/hostname; exec "$@"', "sh"]

    def stop():
        os.kill(own.pids[-1], signal.SIGTERM)
        until(lambda: not alive(own.pids[-1]))

    if subprocess.run([*on("one"), "grep", "-qx", "one", "/proc/sys/kernel/hostname"]).returncode:
        pytest.skip("needs a UTS namespace")
    state = own.home / ".local/state/tpoold"
    own("submit", "--follow", "echo", "first", prefix=on("one"))
    stop()
    assert own("submit", "true", prefix=on("renamed")) == "2\n"
    stop()
    # This is the claim of a machine that has the home over a network.
    (state / "machine").unlink()
    (state / "machine").symlink_to("one")
    assert own("submit", "true", prefix=on("two")) == "1\n" and state.with_name("tpoold-two").is_dir()
    d.configure(state_dir=state)
    assert "belongs to" in subprocess.run([*on("two"), "setpriv", "--reuid=41003", d.build / "tpoold", "-c", d.conf], env=d.env, capture_output=True, text=True).stderr
    assert own("submit", "true", prefix=on("one")) == "3\n"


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
        pid = int((home / "unit").read_text().split()[1] if has_unit else re.search(r"as process (\d+)", result.stderr)[1])
        os.kill(pid, signal.SIGTERM)
        until(lambda: not alive(pid))
        assert (result.stdout, (home / "asked").read_text()) == ("ran\n", "--user start tpoold.service\n")
        assert ("systemctl --user stop" in result.stderr) == has_unit
