"""`tpool retry`, `tpool requeue`, and the retries that a job asks for."""
import os
import random
import time

from harness import SANITIZED, until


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


def test_a_retry_changes_only_the_jobs_that_it_names(d):
    parent = d.start("[pool b]").run('test "$OK"')["id"]
    child = d.run(["true"], after=[parent])["id"]
    assert d.ok("retry", state="failed", pool="default", changes={"set_env": {"OK": "1"}, "pool": "B", "memory": 1 << 28})["count"] == 1
    assert [(job["state"], job["pool"], job["memory"]) for job in d.ok("wait", ids=[parent, child])["jobs"]] == [
        ("succeeded", "b", 1 << 28), ("succeeded", "default", None)]


def test_a_job_that_is_requeued_is_followed_on(d):
    run = d.start().popen("submit", "--follow", "-c", "if mkdir once; then echo first; exec sleep 600; fi 2>/dev/null; echo second")
    assert run.stdout.readline() == b"first\n"
    assert d.tpool("requeue", 1)[0] == "1 job requeued\n"
    assert (run.communicate()[0], run.returncode) == (b"second\n", 0)
    assert "only a job that is running" in d.tpool("requeue", 1, status=1)[1] and "give job ids" in d.tpool("requeue", status=2)[1]
