import fcntl
import pathlib
import shutil
import signal
import subprocess
import tempfile

import pytest

from harness import Daemon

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
