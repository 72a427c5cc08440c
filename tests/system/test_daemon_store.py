"""A store that is damaged, and a disk that is full or fails."""
import fcntl
import os
import shutil
import sqlite3
import struct
import subprocess

import pytest

from harness import alive, fill, until


def test_a_damaged_journal_costs_only_its_job(d):
    gate = d.start("max = 1").gate()
    id, _, runner = d.started(f"echo x >> {d.dir}/runs; {gate.shell}")
    d.submit(["true"])
    d.show(id)
    d.kill()
    gate.open()
    until(lambda: not alive(runner))
    for journal in d.state.glob("runners/*.journal"):
        journal.write_bytes(bytes(journal.stat().st_size))
    d.start().ok("wait", all=True)
    assert (d.states(), (d.dir / "runs").read_text()) == (["lost", "succeeded"], "x\n")


ODD_ROW = "INSERT INTO jobs (uid, gid, state, submitted_at, input_size, id, pool, labels) VALUES (0, 0, 1, 0, 0, %s)"
HARMS = {"newer": "PRAGMA user_version = 99", "id": ODD_ROW % "0, 'default', NULL", "pool": ODD_ROW % "2, '', NULL",
         "label": ODD_ROW % "2, 'default', '[1]'"}


@pytest.mark.parametrize("harm", [*HARMS, "header", "page", "missing"])
def test_a_store_that_cannot_be_trusted_is_refused_and_left_alone(d, harm):
    d.start().run("echo output")
    d.stop()
    store = d.state / "tpoold.db"
    if harm in HARMS:
        db = sqlite3.connect(store)
        db.executescript(HARMS[harm])
        db.close()
    elif harm == "missing":
        store.write_bytes(b"")
    else:
        with open(store, "r+b") as file:
            file.seek(0 if harm == "header" else 3 * 4096)
            file.write(b"garbage!" * 512)
    before = store.read_bytes()
    d.spawn()
    assert d.process.wait() == 1 and "cannot use the store" in d.log()
    assert store.read_bytes() == before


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


@pytest.mark.parametrize("leaving", [1 << 20, 0])
def test_a_full_disk_refuses_loses_nothing_and_heals(d, small_disk, leaving):
    gate = d.start("max = 1\nqueue = 1\nwhen_full = discard-oldest").gate()
    d.started(f"{gate.shell}; echo dropped; exit 5")
    d.submit(["true"])
    # Without a reader, the store might find room by reusing its log.
    reader = sqlite3.connect(d.state / "tpoold.db")
    reader.execute("BEGIN").execute("SELECT count(*) FROM jobs")
    fill(small_disk, leaving)
    assert d.ask("submit", argv=["true"])["error"] == "storage"
    gate.open()
    if leaving:
        d.wait(1)
    else:
        until(lambda: d.ok("status")["storage_error"] and d.pool()["busy"] == 0)
    reader.close()
    small_disk.unlink()
    assert (d.wait(1)["exit_code"], d.show(1)["truncated"], d.wait(2)["state"]) == (5, True, "succeeded")
    assert d.output(d.run("echo healed")["id"]) == b"healed\n"


def test_a_read_only_state_directory(d, small_disk):
    gate = d.start().gate()
    d.started(gate.shell)
    subprocess.run(["chattr", "+i", d.state], check=True)
    assert "not writable" in d.ask("submit", argv=["true"])["message"]
    gate.open()
    assert d.wait(1)["state"] == "succeeded"
    subprocess.run(["chattr", "-i", d.state], check=True)
    assert d.run(["true"])["state"] == "succeeded"


@pytest.mark.parametrize("harm", ["log", "backup"])
def test_a_store_that_went_back_in_time_is_noticed(d, harm):
    d.start().run("echo first")
    d.stop()
    shutil.copy(d.state / "tpoold.db", d.dir / "backup")
    store_id = d.start().ok("hello")["store_id"]
    d.run("echo old")
    d.run("true")
    d.kill()
    wal = d.state / "tpoold.db-wal"
    wal.write_bytes(bytes(wal.stat().st_size) if harm == "log" else b"")
    if harm == "backup":
        shutil.copy(d.dir / "backup", d.state / "tpoold.db")
    assert d.start().ok("hello")["store_id"] != store_id and "GONE BACK IN TIME" in d.log()
    assert (d.run("true")["id"], d.output(4), d.output(1)) == (4, b"", b"first\n")
    assert (d.state / "forgotten-output/2.1.stdout").read_text() == "old\n"
