"""How long finished jobs and their output are kept."""
import contextlib
import os
import signal
import socket
import sqlite3
import subprocess

import pytest

from accounts import needs_root, start
from harness import PATIENCE, output_of, until


def test_old_jobs_go_and_ids_are_never_reused(d):
    d.start(max_finished=3).pipeline([{"op": "submit", "command": "echo x", "env": {"N": str(n)}} for n in range(20)])
    until(lambda: d.states() == ["succeeded"] * 3 and len(os.listdir(d.state / "output")) == 3)
    d.reload(keep_finished="10ms")
    until(lambda: not d.jobs() and not os.listdir(d.state / "output") and not os.listdir(d.state / "trash"))
    d.stop()
    assert d.start().submit(["true"]) == 21


def test_the_oldest_output_goes_first(d):
    d.start(max_total_output="25K")
    for _ in range(4):
        d.run("head -c 10240 /dev/zero")
    until(lambda: [job["output_deleted"] for job in d.jobs()] == [True, True, False, False])
    assert "deleted" in d.tpool("log", 1, status=1)[1] and len(d.output(4)) == 10240


def test_a_waiting_client_still_gets_its_result(d):
    gate = d.start(max_finished=0).gate()
    with d.connect() as c:
        c.ok("submit", command=f"{gate.shell}; head -c 3000000 /dev/zero", follow=True)
        gate.open()
        until(lambda: d.states() == ["succeeded"])
        assert d.ok("clean", all=True)["count"] == 1
        assert d.tpool("map", "-k", "echo", input="a\nb\n")[0] == "a\nb\n"
        c.event(lambda e: "job" in e)
    assert len(output_of(c.events)) == 3000000
    until(lambda: not d.jobs())


def test_successes_expire_first_and_a_key_outlasts_them(d):
    d.start("max = 1", max_finished=3).run("false")
    mail = dict(command="echo sent >> mails", key="mail", cwd=str(d.dir))
    d.run(**mail)
    d.pipeline([{"op": "submit", "argv": ["true"]}] * 20)
    d.ok("wait", all=True)
    until(lambda: [job["id"] for job in d.jobs() if not job["expired"]] == [1, 21, 22])
    assert d.run(**mail)["id"] == 2 and (d.dir / "mails").read_text() == "sent\n"


def test_a_labels_counts_outlast_retention_until_it_is_cleaned(d):
    d.start("max = 1", max_finished=5).pipeline([{"op": "submit", "command": f"exit {int(n == 0)}", "labels": ["l", "own"]} for n in range(20)])
    until(lambda: d.states() == ["failed"] + ["succeeded"] * 4)
    d.kill()
    reply, batch = d.start().ok("wait", label="l"), d.ok("batches", label="l")["batches"][0]
    assert reply["counts"] == batch["counts"] == {"succeeded": 19, "failed": 1}
    assert reply["expired"] == batch["expired"] == d.ok("list", label="l")["expired"] == {"succeeded": 15}
    reply = d.ok("list", label="l", ids_only=True)
    assert d.run(["true"], after=reply["ids"] + reply["expired_ids"])["state"] == "skipped"
    until(lambda: len(d.jobs()) == 5)
    assert d.ok("clean", label="l", expired_only=True)["count"] == 0 and d.ok("wait", label="own")["counts"] == {"succeeded": 3, "failed": 1}
    assert d.ok("clean", label="l")["count"] == 4 and d.ok("batches")["batches"] == []


def test_a_label_that_is_used_anew_forgets_a_failure_that_has_gone_by_its_age(d):
    d.start(keep_finished="100ms").submit(["false"], labels=["nightly"])
    until(lambda: not d.jobs())
    assert d.ok("wait", label="nightly")["counts"] == {"failed": 1}
    d.submit(["true"], labels=["nightly"])
    assert d.ok("wait", label="nightly")["counts"] == {"succeeded": 1}
    until(lambda: not d.jobs())
    assert d.ok("wait", label="nightly")["counts"] == {"succeeded": 1}


@pytest.mark.parametrize("cleaned", [False, True])
def test_results_are_kept_for_a_batch_that_may_come_back(d, cleaned):
    gate = d.start(max_finished=0).gate()
    batch = d.popen("map", "-k", "-c", f"{gate.shell}; echo", stdin=subprocess.PIPE)
    batch.stdin.write(b"a\nb\n")
    batch.stdin.close()
    until(lambda: d.states() == ["running"] * 2)
    batch.send_signal(signal.SIGSTOP)
    d.kill()
    gate.open()
    with contextlib.closing(sqlite3.connect(d.state / "tpoold.db")) as db, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        # The first ticks come before the first write, as they do on a slow disk. Each tick feeds the watchdog.
        db.execute("BEGIN IMMEDIATE")
        systemd.bind(str(d.dir / "notify"))
        systemd.settimeout(PATIENCE)
        d.spawn(env={"NOTIFY_SOCKET": str(d.dir / "notify"), "WATCHDOG_USEC": "60000000"})
        for _ in range(3):
            until(lambda: systemd.recv(4096) == b"WATCHDOG=1", "a tick")
    d.ok("wait", all=True)
    later = d.submit(["true"])
    until(lambda: not d.ask("show", id=later)["ok"])
    if cleaned:
        d.ok("clean", all=True)
    batch.send_signal(signal.SIGCONT)
    assert (batch.wait(), batch.stdout.read()) == ((1, b"") if cleaned else (0, b"a\nb\n"))
    assert (b"outcome of item 2 is unknown" in batch.stderr.read()) == cleaned


def test_max_total_output_counts_jobs_that_are_not_finished(d):
    def kept():
        return sum(entry.stat().st_size for entry in os.scandir(d.state / "output"))
    gate = d.start(max_total_output="100K").gate()
    id = d.submit(f"head -c 60000 /dev/zero; [ $TPOOL_ATTEMPT = 20 ] && {gate.shell}", retries=30, retry_delay=0)
    until(lambda: d.show(id)["attempt"] == 20 and d.show(id)["deleted_attempts"] == 19)
    assert kept() <= 100 << 10 and "deleted" in d.tpool("log", "--attempt", 1, id, status=1)[1]
    assert d.run("head -c 3000000 /dev/zero")["truncated"]


def test_the_store_shrinks(d):
    d.start().pipeline([{"op": "submit", "command": f"{n:4000}", "hold": True} for n in range(3000)])
    assert (d.state / "tpoold.db").stat().st_size > 8 << 20
    d.ok("cancel", all=True)
    d.ok("clean", all=True)
    until(lambda: (d.state / "tpoold.db").stat().st_size < 1 << 20)


@needs_root
def test_only_ones_own_jobs_are_evicted(d):
    one, two = start(d, "max = 1\nqueue = 1\nwhen_full = discard-oldest")
    one.pipeline([{"op": "submit", "argv": d.gate().argv}] * 2)
    assert two.ask("submit", argv=["true"])["error"] == "queue_full"
