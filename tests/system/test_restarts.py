"""A restart changes nothing, and a disk that misbehaves costs no more than it must."""
import fcntl
import os
import random
import sqlite3
import struct
import subprocess

import pytest

from harness import SANITIZED, Daemon, until

OUTCOME = ("id", "state", "attempt", "exit_code", "hold", "after", "after_any", "subject", "error", "priority", "labels")


def operation(chance, ids):
    """A request about the latest of those jobs. Each job's result depends only on its attempt."""
    def some():
        return chance.choice(ids[-6:])
    fields = {name: value for name, value, odds in [
        ("after", [some()], 0.4), ("after_any", [some()], 0.2), ("after_failure", [some()], 0.1),
        ("priority", 1, 0.1), ("labels", ["l"], 0.3),
        ("cpus", 1, 0.3), ("delay", chance.choice([0, 3600]), 0.15)] if chance.random() < odds}
    op = chance.choice(["submit"] * 6 + ["retry", "release"] * 2 + ["edit", "edit", "cancel", "hold", "clean"])
    if op == "submit":
        fields |= {name: value for name, value, odds in [
            ("hold", True, 0.3), ("unique", "u", 0.2), ("retries", 1, 0.2)] if chance.random() < odds}
        return {"op": op, "command": f"exit $((({chance.randint(0, 2)} + TPOOL_ATTEMPT) % 3 == 0))", "retry_delay": 0, **fields}
    return {"op": op, "ids": [some()], "changes": {"delay": 0, **fields}} if op == "edit" else {"op": op, "ids": [some()]}


def is_at_rest(d):
    return not any(job["state"] != "waiting" or "about to" in (d.show(job["id"])["reason"] or "about to") for job in d.jobs(state=["waiting", "queued", "running"]))


@pytest.mark.parametrize("seed", range(int(os.environ.get("TPOOLD_SEEDS", 2))))
def test_the_same_operations_end_the_same_with_and_without_restarts(d, seed):
    other = Daemon(d.dir / "other")
    other.dir.mkdir()
    chance = random.Random(seed)
    try:
        for daemon in (d, other):
            daemon.start("[machine]\ncpus = 2", sync="normal").run(["true"])
        for step in range(20 if SANITIZED else 80):
            ids = [job["id"] for job in d.jobs()]
            request = operation(chance, ids) if ids else {"op": "submit", "argv": ["true"]}
            replies = [daemon.pipeline([request])[0] for daemon in (d, other)]
            if chance.random() < 0.5:
                (other.kill if chance.random() < 0.7 else other.stop)()
                other.start()
            assert [replies[0].get(key) for key in ("error", "id", "count")] == [replies[1].get(key) for key in ("error", "id", "count")]

            def outcomes(daemon):
                return is_at_rest(daemon) and [[job[key] for key in OUTCOME] for job in daemon.jobs()]
            until(lambda: (found := outcomes(d)) is not False and found == outcomes(other), f"the same after step {step}, {request}")
    finally:
        other.close()


def test_a_retry_does_not_undo_an_end_for_the_jobs_that_had_it(d):
    parent = d.start().submit("exit $((TPOOL_ATTEMPT - 1))", hold=True)
    child = d.submit(["true"], after=[parent], delay=3600)
    for op in ("release", "retry"):
        d.ok(op, ids=[parent])
        d.wait(parent)
    d.kill()
    d.start().ok("edit", ids=[child], changes=dict(delay=0))
    assert (d.show(parent)["state"], d.wait(child)["state"]) == ("failed", "succeeded")


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has to be the first library")
def test_an_edit_is_whole_whichever_sync_the_daemon_dies_at(d):
    d.start().ok("pause")
    held, child = d.submit(["true"], hold=True), d.submit(["true"])
    d.stop()
    (d.dir / "counter").write_bytes(struct.pack("q", 1 << 30))
    d.spawn(env={"LD_PRELOAD": str(d.build / "tests/libfaults.so"), "FAULT_PROGRAM": "tpoold", "FAULT_KIND": "sync",
                 "FAULT_TURN": "1", "FAULT_COUNTER": str(d.dir / "counter"), "FAULT_KILLS": "1"})
    d.ready().ok("limit", label="all earlier writes are stored", most=1)
    with open(d.dir / "counter", "r+b") as counter:
        counter.write(bytes(8))
    with pytest.raises(ConnectionError):
        d.ask("edit", ids=[child], changes=dict(after=[held]))
    d.process.wait()
    d.start().ok("resume")
    d.run(["true"])
    assert (d.show(child)["after"], d.show(child)["state"]) == ([held], "waiting")


def test_a_write_that_always_fails_holds_up_no_other(d):
    d.start().stop()
    store = sqlite3.connect(d.state / "tpoold.db", isolation_level=None)
    store.execute("CREATE TRIGGER bad BEFORE UPDATE OF finished_at ON jobs WHEN new.id = 1 BEGIN SELECT raise(FAIL, 'bad row'); END")
    store.close()
    d.start().submit(f"echo ran >> {d.dir}/runs; exit 3")
    until(lambda: "bad row" in d.log())
    assert d.run(["true"])["state"] == "succeeded" and d.show(1)["finished_at"] is None
    d.kill()
    store = sqlite3.connect(d.state / "tpoold.db", isolation_level=None)
    store.execute("DROP TRIGGER bad")
    store.close()
    assert d.start().wait(1)["exit_code"] == 3 and (d.dir / "runs").read_text() == "ran\n"


@pytest.fixture
def mount(d):
    """Puts the state directory on an ext4 file system of its own, and gives what mounts that again."""
    def again():
        subprocess.run(["umount", "--lazy", "--quiet", d.state])
        subprocess.run(["cp", "--sparse=always", "--backup=numbered", "--force", d.dir / "disk", d.dir / "disk"], check=True)
        return subprocess.run(["mount", "-o", "loop", sorted(d.dir.glob("disk.~*"))[-1], d.state]).returncode == 0
    d.state.mkdir()
    subprocess.run(["mkfs.ext4", "-q", d.dir / "disk", "64M"], check=True)
    if not again():
        pytest.skip("mounting an image needs root and a loop device")
    d.state.chmod(0o700)
    yield again
    subprocess.run(["umount", "--lazy", d.state], check=True)


def load(d, count):
    return [reply.get("id") for reply in d.pipeline([{"op": "submit", "command": f"echo $TPOOL_JOB_ID >> {d.dir}/runs"}] * count)]


def test_a_store_that_turns_immutable_under_load(d, mount):
    ids = load(d.start(), 300)
    files = [d.state, *d.state.glob("tpoold.db*")]
    subprocess.run(["sync", "-f", d.state], check=True)
    subprocess.run(["chattr", "+i", *files], check=True)
    assert d.ask("submit", argv=["true"])["error"] == "storage" and d.ok("status")
    d.ask("list")
    subprocess.run(["chattr", "-i", *files], check=True)
    until(lambda: d.ask("wait", all=True)["ok"])
    assert sorted(map(int, (d.dir / "runs").read_text().split())) == ids


def test_no_job_runs_twice_after_the_file_system_aborts(d, mount):
    ids = load(d.start(), 300)
    until((d.dir / "runs").exists)
    directory = os.open(d.state, os.O_RDONLY)
    fcntl.ioctl(directory, 0x8004587D, struct.pack("I", 2))  # EXT4_IOC_SHUTDOWN, without flushing the log
    os.close(directory)
    until(lambda: d.ok("status")["storage_error"])
    d.kill()
    sorted(d.dir.glob("disk.~*"))[-1].rename(d.dir / "disk")
    assert mount()
    d.start().ok("wait", all=True)
    runs = list(map(int, (d.dir / "runs").read_text().split()))
    assert len(runs) == len(set(runs)) and [job["id"] for job in d.jobs()] == ids
    assert all(job["state"] == "lost" or (job["state"] == "succeeded" and job["id"] in runs) for job in d.jobs())
