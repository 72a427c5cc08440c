"""Priorities, times, holds, edits, dependencies and retries; each also across a restart."""
import time

import pytest

from harness import SANITIZED, stat_fields, until


def test_priority_then_id_and_pause_survive_a_restart(d):
    d.start("max = 1").tpool("pause")
    for priority in (0, 5, -1, 5, 0):
        d.submit(f"echo $TPOOL_JOB_ID >> {d.dir}/order", priority=priority)
    d.tpool("edit", 3, "--priority", 9)
    d.kill()
    assert d.start().show(1)["reason"] == "pool default is paused"
    d.tpool("resume")
    d.tpool("wait")
    assert (d.dir / "order").read_text().split() == ["3", "2", "4", "1", "5"]


def test_due_times(d):
    job = d.start().run(["true"], at=(at := time.time() + 0.2))
    assert job["started_at"] >= at - 1e-4
    d.tpool("submit", "--delay", "1h", "true")
    d.tpool("submit", "--at", "2035-07-01 12:00", "true", env={**d.env, "TZ": "XXX-2"})
    before = d.jobs()
    assert before[2]["due_at"] == 2066896800
    d.kill()
    assert d.start().jobs() == before
    assert "due in" in d.tpool("show", 2)[0]
    d.tpool("edit", 2, "--delay", 0)
    assert d.wait(2)["state"] == "succeeded"
    d.tpool("submit", "--at", "2037-02-30", "true", status=2)


def test_hold_edit_release(d):
    gate = d.start("max = 1\n[pool other]").gate()
    running, id = d.submit(gate.argv), d.submit("echo old", labels=["a"])
    assert d.ok("hold", all=True)["count"] == 1
    assert d.ask("edit", ids=[running], changes=dict(labels=["x"]))["error"] == "wrong_state"
    d.tpool("edit", id, "-p", "other", "--label", "b", "--", "echo", "new")
    d.kill()
    assert "held" in d.start().show(id)["reason"]
    assert d.jobs(label="a") == []
    d.tpool("release", "--label", "b")
    assert (d.wait(id)["pool"], d.output(id)) == ("other", b"new\n")


def test_stop_and_cont_freeze_the_whole_job(d):
    id = d.start().submit("setsid sleep 600 & echo $$ $!; wait")
    pids = until(lambda: d.output(id)).split()
    for name, state in (("STOP", "T"), ("cont", "S")):
        d.tpool("signal", name, id)
        until(lambda: all(stat_fields(int(pid))[0] == state for pid in pids))


def test_unique_holds_only_while_unfinished(d):
    gate = d.start().gate()
    assert d.submit(gate.argv, unique="u", key="k") == 1
    d.kill()
    assert d.start().submit(["true"], unique="u") == 1
    gate.open()
    d.wait(1)
    assert (d.submit(["true"], unique="u"), d.submit(gate.argv, key="k")) == (2, 1)


def test_a_failure_skips_dependents_and_a_retry_brings_them_back(d):
    root = d.start().submit(f"test -e {d.dir}/fixed", hold=True)
    child = d.submit(["true"], after=[root])
    d.submit(["true"], after=[child])
    d.submit(["true"], after_any=[child])
    d.kill()
    assert d.start().show(child)["reason"] == "it waits for job 1"
    d.ok("release", ids=[root])
    d.ok("wait", all=True)
    assert d.states() == ["failed", "skipped", "skipped", "succeeded"]
    assert d.show(child)["error"] == "it depends on job 1, which ended as failed"
    assert d.run(["true"], after=[root])["state"] == "skipped"
    (d.dir / "fixed").touch()
    assert d.ok("retry", ids=[root])["count"] == 1
    assert d.ok("wait", all=True)["counts"] == {"succeeded": 5}
    assert [job["attempt"] for job in d.jobs()] == [2, 1, 1, 1, 1]


def test_cleaning_a_dependency_changes_nothing(d):
    good, bad = d.start().run(["true"])["id"], d.run(["false"])["id"]
    held, skipped = d.submit(["true"], after=[good], hold=True), d.run(["true"], after=[bad])["id"]
    assert d.ok("clean", ids=[good, bad])["count"] == 2
    d.kill()
    d.start().ok("release", ids=[held])
    d.ok("retry", ids=[skipped])
    assert (d.wait(held)["state"], d.wait(skipped)["state"]) == ("succeeded", "skipped")


def test_editing_dependencies(d):
    first = d.start().submit(["true"], hold=True)
    second = d.submit(["true"], after=[first])
    assert d.ask("edit", ids=[first], changes=dict(after=[second]))["error"] == "bad_request"
    d.ok("edit", ids=[second], changes=dict(after=[]))
    assert d.wait(second)["state"] == "succeeded"


def test_a_long_chain_and_a_wide_fan_in(d):
    length, width = (3000, 1000) if SANITIZED else (100000, 10000)
    d.start(max_finished=2 * length).submit(["true"], hold=True)
    d.pipeline([{"op": "submit", "argv": ["true"], "after": [n]} for n in range(1, length)])
    last = d.submit(["true"], after_any=list(range(1, width + 1)))
    d.ok("cancel", ids=[1])
    assert d.wait(last)["state"] == "succeeded"
    assert d.wait(length)["state"] == "skipped"
    d.ok("pause")
    d.ok("retry", ids=[1])
    assert d.pool()["waiting"] == length - 1


def test_retries_back_off_and_keep_each_attempt(d):
    out = d.start().tpool("run", "--retries", 5, "--retry-delay", "40ms", "-c",
                          "echo $TPOOL_ATTEMPT; [ $TPOOL_ATTEMPT = 3 ]")[0]
    job = d.show(1)
    first, second = job["attempts"]
    assert (out, job["attempt"], first["exit_code"]) == ("1\n2\n3\n", 3, 1)
    assert second["started_at"] - first["finished_at"] >= 0.039
    assert job["started_at"] - second["finished_at"] >= 0.079
    assert d.tpool("log", "--attempt", 2)[0] == "2\n"


def test_a_restart_changes_no_retry(d):
    id = d.start().submit("echo once; false", retries=1, retry_delay=1000)
    before = until(lambda: (job := d.show(id))["attempt"] == 2 and job)
    assert 1000 <= before["due_at"] - before["attempts"][0]["finished_at"] <= 1250.01
    d.kill()
    assert (d.start().show(id)["due_at"], d.output(id)) == (before["due_at"], b"once\n")
    d.ok("edit", ids=[id], changes=dict(delay=0))
    assert (d.wait(id)["state"], d.show(id)["attempt"]) == ("failed", 2)


def test_a_full_queue_does_not_keep_a_job_from_its_child(d):
    d.start("max = 1\nqueue = 0\nwhen_full = block")
    assert d.tpool("map", "-k", "-c", "seq 3 | tpool map -k echo {}", input="a\nb\n")[0].split() == "a 1 a 2 a 3 b 1 b 2 b 3".split()


def test_inside_a_job(d):
    d.start("max = 1").tpool("run", "tpool", "wait")
    assert d.tpool("run", "tpool", "run", "echo", "inner") == ["inner\n", ""]


@pytest.mark.parametrize("good", range(5))
def test_a_chain_of_fallbacks_stops_at_its_first_success(d, good):
    d.start().submit("true" if good == 0 else "false", hold=True)
    for n in range(1, 5):
        d.submit("true" if good == n else "false", after_failure=[n])
    d.ok("release", ids=[1])
    d.ok("wait", all=True)
    assert d.states() == ["failed"] * good + ["succeeded"] + ["skipped"] * (4 - good)
    d.kill()
    assert d.start().run("true", after_failure=[5])["state"] == "skipped"
