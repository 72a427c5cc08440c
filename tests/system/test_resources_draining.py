"""`tpool drain`."""
import json
import re
import time

import pytest

from accounts import needs_root, start
from harness import until
from lab import MACHINE, running


@needs_root
def test_a_drain_starts_only_what_ends_in_time_and_says_why(d):
    one, _ = start(d, "[pool b]")
    by = time.time() + 3600
    assert one.ask("drain")["error"] == "denied"
    d.ok("drain", by=by, message="new disks")
    replies = [one.ok("submit", argv=d.gate().argv, pool="b", **fields) for fields in ({}, {"timeout": 3700}, {"timeout": 600})]
    assert ["new disks" in reply.get("reason", "") for reply in replies] == [True, True, False]
    assert "new disks" in one.ask("edit", ids=[3], changes=dict(timeout=3700))["message"]
    d.kill()
    assert d.start().ok("status")["drain"] == {"by": pytest.approx(by), "requeue": False, "message": "new disks"}
    assert running(d) == [3] and all("new disks" in job["reason"] for job in d.jobs(state="queued"))
    d.ok("undrain")
    until(lambda: running(d) == [1, 2, 3])
    assert d.ok("status")["drain"] is None


@needs_root
@pytest.mark.parametrize("delay", [None, 0.2])
def test_a_drain_requeues_what_still_runs(d, delay):
    gate = d.start().gate()
    id = d.started(gate.shell, on_finish="true")[0]
    d.ok("drain", requeue=True, by=delay and time.time() + delay)
    until(lambda: d.states() == ["queued"])
    assert "the machine is drained" in d.show(id)["attempts"][0]["error"]
    gate.open()
    d.ok("undrain")
    assert d.wait(id)["state"] == "succeeded"


@needs_root
def test_a_drain_that_requeues_starts_the_jobs_that_save_their_work(d):
    d.start().ok("drain", by=time.time() + 3600)
    ids = [d.submit(["true"], **fields) for fields in ({}, {"preemptible": True}, {"warn_signal": "USR1"})]
    assert d.states() == ["queued"] * 3
    d.ok("drain", requeue=True, by=time.time() + 3600)
    assert [d.wait(id)["state"] for id in ids[1:]] == ["succeeded"] * 2 and d.show(ids[0])["state"] == "queued"
    d.ok("drain", requeue=True)
    assert d.show(d.submit(["true"], preemptible=True))["state"] == "queued"


@needs_root
def test_a_caller_does_not_run_past_a_drain(d):
    one, _ = start(d, "queue = 0\nwhen_full = caller-runs\n" + MACHINE)
    d.ok("drain", message="new disks")
    reply = one.ask("submit", argv=["true"])
    assert reply["error"] == "queue_full" and "new disks" in reply["message"]


def test_a_drain_is_told_to_users(d):
    d.start().tpool("drain", "--by", "tomorrow", "--requeue", "--message", "new\x1bdisks")
    assert re.search(r"timeout ends by .* 00:00.*requeued: new\\x1bdisks", d.tpool("status")[0])
    assert json.loads(d.tpool("status", "--json")[0])["drain"]["requeue"] and "disks" in d.tpool("submit", "true")[1]
    assert "give a later time" in d.tpool("drain", "--by", "2020-01-01 09:00", status=2)[1]
    out, err = d.tpool("drain", "--by", "2999-01-01 09:00")
    assert "ends by 2999-01-01 09:00:00" in out and "replaces an earlier drain" in err
    d.tpool("undrain")
    d.tpool("wait")
