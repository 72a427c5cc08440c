import pathlib
import shutil
import tempfile

import pytest

from harness import Daemon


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
