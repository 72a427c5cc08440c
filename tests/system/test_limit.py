"""`tpool limit` and `-j`: how many jobs of a label run at once."""
import subprocess

import pytest

from harness import until


def most_at_once(jobs):
    runs = [run for job in jobs for run in [job, *job["attempts"]] if run["started_at"]]
    return max(sum(o["started_at"] <= r["started_at"] < o["finished_at"] for o in runs) for r in runs)


def test_the_daemon_holds_j_through_cancel_retry_clean_and_a_restart(d):
    gate = d.start("max = 8\nqueue = 2").gate()
    d.tpool("sweep", "--detach", "-j1", "-c", f"{gate.shell}; sleep 0.02; : {{}}", ":::", *range(8))
    d.tpool("cancel", 2, 3, 4, 5)
    d.tpool("clean", 5)
    d.tpool("retry", 2, 3, 4)
    assert d.run(["true"])["state"] == "succeeded" and "at most 1 jobs" in d.show(2)["reason"]
    d.kill()
    d.start()
    gate.open()
    d.tpool("wait")
    assert most_at_once([job for job in d.jobs() if job["labels"]]) == 1


def test_limit_changes_a_running_batch_in_all_pools(d):
    gate = d.start("max = 8\n[pool b]").gate()
    d.tpool("sweep", "--detach", "--label", "l", "-j1", *gate.argv, ":::", *range(5))
    d.tpool("limit", "l", 3)
    until(lambda: d.states().count("running") == 3)
    assert d.show(d.submit(gate.argv, labels=["l"], pool="b"))["state"] == "queued"
    assert {"limit": 3, "counts": {"queued": 3, "running": 3}}.items() <= d.ok("batches", label="l")["batches"][0].items()
    d.tpool("limit", "l", "none")
    until(lambda: d.states() == ["running"] * 6)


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


@pytest.mark.parametrize("detach", [[], ["--detach"]])
def test_j_limits_how_many_run_at_once(d, detach):
    gate = d.start("max = 8").gate()
    batch = d.popen("map", "-j2", *detach, "-c", f"{gate.shell}; sleep", stdin=subprocess.PIPE)
    batch.stdin.write(b"0.02\n" * 10)
    batch.stdin.close()
    until(lambda: d.states().count("running") == 2, "two jobs at once")
    gate.open()
    assert batch.wait() == 0
    d.tpool("wait", *(["--label", batch.stdout.read().strip()] if detach else []))
    jobs = d.jobs()
    assert len(jobs) == 10 and all(job["state"] == "succeeded" for job in jobs)
    assert max(sum(o["started_at"] <= j["started_at"] < o["finished_at"] for o in jobs) for j in jobs) == 2
