"""Changing jobs: requeues, timeouts of running jobs, many edits at once, and dependencies on failure."""
import os
import random
import time

from harness import SANITIZED, until


def test_a_requeue_uses_no_retry_and_fires_no_hook(d):
    gate = d.start().gate()
    id = d.started(f"[ $TPOOL_ATTEMPT = 1 ] && {gate.shell}; exit 3", retries=1, retry_delay=0, on_finish="true")[0]
    child = d.submit(["true"], after_any=[id])
    assert d.ok("requeue", ids=[id, child])["count"] == 1
    job = d.wait(id)
    assert [(a["state"], a["error"]) for a in job["attempts"]] == [("cancelled", "it was requeued"), ("failed", None)]
    assert d.wait(child)["started_at"] >= job["finished_at"] and len(d.jobs()) == 3


def test_a_cancel_wins_over_a_requeue(d):
    gate = d.start("kill_grace = 1m").gate()
    id = d.started(f"trap '' TERM; touch {d.dir}/ready; {gate.shell}")[0]
    until((d.dir / "ready").exists)
    assert d.ok("requeue", ids=[id]) and d.ok("cancel", ids=[id]) and "being cancelled" in d.ask("requeue", ids=[id])["message"]
    gate.open()
    assert (d.wait(id)["state"], d.show(id)["attempt"]) == ("cancelled", 1)


def test_the_timeout_of_a_running_job_changes_and_lasts(d):
    id = d.start().started(d.gate().shell, timeout=3600)[0]
    assert "only its timeout" in d.ask("edit", ids=[id], changes=dict(timeout=5, priority=1))["message"]
    assert d.ok("edit", ids=[id], changes=dict(timeout=7200)) and d.show(id)["timeout"] == 7200
    d.kill()
    assert d.start().show(id)["state"] == "running"
    d.ok("edit", ids=[id], changes=dict(timeout=0.001))
    assert (d.wait(id)["state"], d.show(id)["attempt"]) == ("timed_out", 1)


def test_no_attempt_runs_twice_or_is_lost_among_kills_requeues_and_new_timeouts(d):
    chance, gate = random.Random(1), d.start("max = 4", sync="normal").gate()
    ids = [d.submit(f"echo $TPOOL_JOB_ID $TPOOL_ATTEMPT >> {d.dir}/runs; {gate.shell}", timeout=3600) for _ in range(6)]
    for _ in range(10 if SANITIZED else int(os.environ.get("TPOOLD_KILLS", 40))):
        with d.connect() as c:
            c.send(*[chance.choice([{"op": "requeue", "ids": [id]}, {"op": "edit", "ids": [id], "changes": {"timeout": chance.randint(3000, 4000)}}])
                     for id in chance.sample(ids, 3)])
            time.sleep(chance.random() * 0.01)
            d.kill()
        d.start()
    gate.open()
    jobs = d.ok("wait", ids=ids)["jobs"]
    runs = (d.dir / "runs").read_text().splitlines()
    assert len(runs) == len(set(runs)) and sum(job["attempt"] for job in jobs) > len(ids)
    for job in jobs:
        assert job["state"] == "succeeded" and f"{job['id']} {job['attempt']}" in runs
        assert [a["attempt"] for a in job["attempts"]] == [*range(1, job["attempt"])]
        assert {a["state"] for a in job["attempts"]} <= {"cancelled", "succeeded"}


def test_an_edit_of_a_selection_says_what_it_passed_over(d):
    done = d.start("max = 1").run(["true"], labels=["l"])["id"]
    d.started(d.gate().shell, labels=["l"])
    d.pipeline([{"op": "submit", "argv": ["true"], "labels": ["l"]}] * 600)
    reply = d.ok("edit", label="l", changes={"priority": 3, "labels": ["m"]})
    assert reply["count"] == 600 and "job 2 is running" in reply["passed_over"]
    assert len(d.jobs(label="m")) == 600 and d.show(done)["priority"] == 0
    assert d.ok("edit", state="succeeded", changes={"command": "false"})["count"] == 1 and d.show(done)["edited"]
    for changes, message in (({"key": "k"}, "cannot be edited"), ({"prio": 1}, "unknown field"), ({"cpus": "x"}, "must be")):
        assert message in d.ask("edit", all=True, changes=changes)["message"] and message in d.ask("retry", all=True, changes=changes)["message"]


def test_a_retry_changes_only_the_jobs_that_it_names(d):
    parent = d.start("[pool b]").run('test "$OK"')["id"]
    child = d.run(["true"], after=[parent])["id"]
    assert d.ok("retry", state="failed", pool="default", changes={"set_env": {"OK": "1"}, "pool": "B", "memory": 1 << 28})["count"] == 1
    assert [(job["state"], job["pool"], job["memory"]) for job in d.ok("wait", ids=[parent, child])["jobs"]] == [
        ("succeeded", "b", 1 << 28), ("succeeded", "default", None)]


def test_after_failure_starts_on_a_failure_and_follows_a_retry(d):
    parent = d.start().submit("exit $((TPOOL_ATTEMPT - 1))", hold=True)
    child = d.submit(["true"], after_failure=[parent])
    d.ok("release", ids=[parent])
    assert d.wait(child)["state"] == "skipped" and "a failure of job 1" in d.show(child)["error"]
    d.ok("retry", ids=[parent])
    assert d.wait(child)["state"] == "succeeded"
    late = d.submit(["true"], after_failure=[parent], hold=True)
    d.ok("clean", ids=[parent])
    d.kill()
    assert d.start().ok("release", ids=[late]) and d.wait(late)["state"] == "succeeded"


def test_held_and_since_select_and_a_stopped_job_is_frozen(d):
    id = d.start().started(d.gate().shell)[0]
    held, later = d.submit(["true"], hold=True), d.submit(["true"], delay=3600)
    assert [job["id"] for job in d.jobs(state=["held", "running"])] == [id, held]
    assert [job["id"] for job in d.jobs(since=d.show(later)["submitted_at"] - 1e-4)] == [later]
    assert d.ok("cancel", state="held")["count"] == 1 and d.ask("list", user="no-such-user")["error"] == "not_found"
    for signal, frozen in (("STOP", True), ("CONT", False)):
        assert d.ok("signal", ids=[id], signal=signal) and d.show(id)["frozen"] == frozen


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


def test_jobs_under_a_limit_have_slots_of_their_own_also_across_a_restart(d):
    d.start("max = 8").started(d.gate().shell)
    d.ok("limit", label="l", most=2)
    gates = [d.gate() for _ in range(3)]
    ids = [d.submit(f"echo $TPOOL_BATCH_SLOT; {gate.shell}", labels=["l"]) for gate in gates]
    until(lambda: d.output(ids[0]) and d.output(ids[1]))
    d.kill()
    d.start()
    gates[1].open()
    until(lambda: d.output(ids[2]))
    assert [d.output(id) for id in ids] == [b"1\n", b"2\n", b"2\n"]


def hooks_output(d, count):
    def hooks():
        return [job["id"] for job in d.jobs() if job["subject"]]
    until(lambda: len(hooks()) == count)
    return [d.output(d.wait(id)["id"]) for id in hooks()]


def test_a_batchs_hook_fires_again_after_a_retry(d):
    with d.start().connect() as c:
        c.ok("hook", label="l", on_finish="echo $TPOOL_SUBJECT_STATE")
        c.ok("submit", command="exit $((TPOOL_ATTEMPT == 1))", labels=["l"])
        c.ok("hook", label="l")
    assert hooks_output(d, 1) == [b"failed\n"]
    d.kill()
    d.start().ok("retry", label="l")
    assert hooks_output(d, 2) == [b"failed\n", b"succeeded\n"]


def test_a_batch_whose_submitter_goes_is_incomplete(d):
    with d.start().connect() as c:
        c.ok("hook", label="a", on_finish="echo $TPOOL_SUBJECT_LABEL $TPOOL_SUBJECT_STATE; cat")
        c.ok("submit", argv=["true"], labels=["a"])
    assert hooks_output(d, 1) == [b'a failed\n{"succeeded":1,"incomplete":1}\n']


def test_wait_counts_what_its_jobs_have_left_running(d):
    gate = d.start().gate()
    d.submit(f"tpool run tpool submit {gate.shell}", labels=["l"], env=d.env)
    d.wait(1)
    assert d.ok("wait", label="l") == {"ok": True, "counts": {"succeeded": 1}, "expired": {}, "left": 1}


def test_a_batch_is_incomplete_until_it_is_said_to_be_whole_or_is_cleaned(d):
    def incomplete():
        return [d.ok(op, label="given").get("incomplete", False) for op in ("wait", "list")] + [
            batch["incomplete"] for batch in d.ok("batches", label="given")["batches"]]
    for own in ("a", "b"):
        d.start().ok("batch", label=own, labels=["given"])
        d.run(["true"], labels=["given", own])
        d.kill()
    assert d.start().ok("batch", label="a", complete=True) and incomplete() == [True] * 3
    assert d.ok("clean", label="b") and incomplete() == [False] * 3


def test_a_dry_run_checks_a_job_and_makes_none(d):
    d.start("[machine]\ncpus = 2")
    assert [d.ask("submit", argv=["true"], cpus=cpus, key="k", dry_run=True)["ok"] for cpus in (2, 3)] == [True, False] and not d.jobs()


def test_a_timeout_that_has_passed_cannot_be_changed(d):
    id = d.start("kill_grace = 1m").started(f"trap 'touch {d.dir}/told' TERM; touch {d.dir}/ready; while :; do sleep 0.05; done")[0]
    until((d.dir / "ready").exists)
    d.ok("edit", ids=[id], changes=dict(timeout=0.001))
    until((d.dir / "told").exists)
    assert "told to end already" in d.ask("edit", ids=[id], changes=dict(timeout=3600))["message"]
