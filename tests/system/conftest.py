import fcntl
import pathlib
import shutil
import signal
import subprocess
import tempfile

import pytest

from accounts import People
from harness import ME, Daemon, until

pytest.register_assert_rewrite("ledger")

# A shell has what it starts in the background ignore these, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.fixture
def d():
    """A daemon that is not started yet, in a directory that other users can enter."""
    directory = pathlib.Path(tempfile.mkdtemp(prefix="tpoold-test-"))
    directory.chmod(0o1777)
    daemon = Daemon(directory)
    try:
        yield daemon
    finally:
        daemon.close()
        shutil.rmtree(directory)


@pytest.fixture
def small_disk(d):
    d.state.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m,mode=700", "none", d.state]).returncode:
        pytest.skip("mounting a small disk needs root")
    yield d.state / "filler"
    subprocess.run(["umount", "--lazy", d.state], check=True)


@pytest.fixture
def lease():
    """Whoever opens the file waits, as on a disk that hangs, until the result is closed."""
    def take(path):
        path.touch()
        file = open(path)  # A writer would make an exec fail, in the instant after its lease has gone.
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        return file
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    yield take
    signal.signal(signal.SIGIO, before)


@pytest.fixture
def people(d):
    if ME != 0 or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    return People(d)


@pytest.fixture
def terminal(d):
    class Terminal:
        def tmux(self, *arguments):
            return subprocess.check_output(["tmux", "-u", "-f", "/dev/null", "-S", d.dir / "tmux", *arguments],
                                           env={**d.env, "LANG": "C.UTF-8", "SHELL": "/bin/sh"}, cwd=d.dir, text=True)

        def open(self, shell="bash --norc"):
            self.tmux("new-session", "-d", "-x", "70", "-y", "24", shell)
            until(lambda: self.screen().strip())

        def type(self, *keys):
            self.tmux("send-keys", "--", *keys)

        def screen(self):
            return self.tmux("capture-pane", "-p")

        def shows(self, text):
            until(lambda: text in self.screen(), text)

    terminal = Terminal()
    yield terminal
    terminal.tmux("kill-server")
