"""A job's deadline, and the warning before it."""
import signal
import socket
import struct
import time

import pytest

from harness import SANITIZED, until

# Saves its work when it is warned, which takes until the gate opens.
TRAIN = """trap 'touch warned; {gate}; echo saved; exit 0' USR1
touch ready
while :; do sleep 0.01; done"""


def order(d, id, kind, warn_first=False, timeout=0):
    """Speaks for a daemon that is down, in the stored format of wire/order.h."""
    with socket.socket(socket.AF_UNIX) as runner:
        runner.connect(str(next(d.state.glob("runners/*.sock"))))
        header = struct.pack("Iiq16xd", {"cancel": 0, "set timeout": 7}[kind], warn_first, id, timeout)
        runner.sendall(header.ljust(128, b"\0"))


def warn_training(d, work, gate=None):
    """Starts the job, and has its time come a minute before its timeout while the daemon is down."""
    d.program("train", TRAIN.format(gate=gate.shell if gate else ":"))
    id = d.submit(work, cwd=str(d.dir), timeout=600, warn_signal=signal.SIGUSR1)
    until((d.dir / "ready").exists)
    d.kill()
    order(d, id, "set timeout", timeout=60.001)
    until((d.dir / "warned").exists)
    d.start()
    return id


def test_a_job_with_a_timeout_knows_its_deadline(d):
    d.start()
    before = time.time()
    job = d.run("echo $TPOOL_DEADLINE", timeout=1000)
    assert before + 999 <= int(d.output(job["id"])) <= job["started_at"] + 1000
    job = d.run("echo ${TPOOL_DEADLINE-none}", env={"TPOOL_DEADLINE": "5"})
    assert d.output(job["id"]) == b"none\n"


def test_a_warning_spares_the_processes_around_the_one_that_expects_it(d):
    job = d.wait(warn_training(d.start(), "./train | cat; echo after"))
    assert (job["state"], d.output(job["id"])) == ("succeeded", b"saved\nafter\n")


def test_a_job_saves_its_work_although_its_shell_dies_of_the_warning(d):
    gate = d.start().gate()
    id = warn_training(d, ["bash", "-c", "trap 'touch gone' EXIT; ./train; :"], gate)
    until((d.dir / "gone").exists)
    gate.open()
    assert (d.wait(id)["signal"], d.output(id)) == (signal.SIGUSR1, b"saved\n")


@pytest.mark.parametrize("timeout, before", [(600, 599.9), (2, 600)])
def test_a_warning_that_nobody_expects_goes_to_all(d, timeout, before):
    job = d.start().run("sleep 600; :", timeout=timeout, warn_signal="USR2", warn_before=before)
    assert (job["state"], job["signal"]) == ("failed", signal.SIGUSR2)


def stubborn(d, **fields):
    """Starts a job that only notes its signals, and kills the daemon. Gives the id, and those notes."""
    heard = d.dir / "heard"
    id = d.submit(f"for s in USR1 TERM; do trap \"echo $s >> {heard}\" $s; done; : > {heard};"
                  " while :; do sleep 0.01; done", warn_signal="USR1", **fields)
    until(heard.exists)
    d.kill()
    return id, lambda: heard.read_text().split()


def test_the_warning_moves_with_the_timeout(d):
    id, heard = stubborn(d.start("kill_grace = 100ms"), warn_before=1000)
    order(d, id, "set timeout", timeout=1000.001)
    until(lambda: heard() == ["USR1"])
    order(d, id, "set timeout", timeout=1000.001)
    order(d, id, "set timeout", timeout=5000)
    order(d, id, "set timeout", timeout=1000.002)
    until(lambda: heard() == ["USR1", "USR1"])
    order(d, id, "set timeout", timeout=0.001)
    assert d.start().wait(id)["state"] == "timed_out"
    assert heard().count("USR1") == 2


def test_a_cancel_can_warn_first(d):
    id, heard = stubborn(d.start("kill_grace = 600s"))
    for _ in range(2):
        order(d, id, "cancel", warn_first=True)
        until(lambda: heard() == ["USR1"])
    order(d, id, "cancel")
    until(lambda: heard() == ["USR1", "TERM"])
    d.start().ok("signal", ids=[id], signal="KILL")
    assert d.wait(id)["state"] == "cancelled"


def test_a_job_that_outlasts_its_warning_is_ended(d):
    id, _ = stubborn(d.start("kill_grace = 50ms"))
    order(d, id, "cancel", warn_first=True)
    job = d.start().wait(id)
    assert (job["state"], job["signal"]) == ("cancelled", signal.SIGKILL)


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
