"""The programs on an imitation of Linux 4.18, and of a sandbox that refuses what it does not know."""
import os
import signal

import pytest

from harness import SANITIZED, alive, read_pid, until

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitizer has to be the first library")


@pytest.fixture(params=[{}, {"REFUSE_WITH_EPERM": "1"}], ids=["ENOSYS", "EPERM"])
def old(d, request):
    d.env |= {"LD_PRELOAD": str(d.build / "tests/libold-kernel.so"), **request.param}
    return d.start()


def test_jobs_run_with_only_their_own_descriptors(old):
    assert old.tpool("run", "echo", "here")[0] == "here\n"
    assert old.tpool("submit", "--follow", "--output", "out", "ls", "/proc/self/fd")[0].split() == list("0123")
    assert "names a descriptor" in old.run(["true"], stdout_path="/dev/stdout")["error"]


def test_a_cancel_ends_a_process_that_has_left_the_session(old):
    id = old.submit(f"setsid sh -c 'echo $$ > {old.dir}/pid; exec sleep 600' & wait")
    pid = read_pid(old.dir / "pid")
    old.tpool("cancel", id)
    assert old.wait(id)["state"] == "cancelled" and not alive(pid)


def test_a_job_outlives_the_daemon_but_not_its_runner(old):
    id, pid, runner = old.started("exec sleep 600")
    old.kill()
    assert old.start().show(id)["state"] == "running"
    os.kill(runner, signal.SIGKILL)
    assert old.wait(id)["state"] == "lost" and until(lambda: not alive(pid))
