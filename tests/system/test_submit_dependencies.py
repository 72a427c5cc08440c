"""`--after` and its kin: jobs that wait for other jobs or for a label."""
import pytest

from harness import SANITIZED, until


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


def test_a_full_queue_does_not_keep_a_job_from_its_child(d):
    d.start("max = 1\nqueue = 0\nwhen_full = block")
    assert d.tpool("map", "-k", "-c", "seq 3 | tpool map -k echo {}", input="a\nb\n")[0].split() == "a 1 a 2 a 3 b 1 b 2 b 3".split()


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


def test_after_a_label(d):
    gate = d.start().gate()
    d.tpool("sweep", "--detach", "--label", "first", "-c", f"{gate.shell}; exit", ":::", 0, 1)
    d.tpool("submit", "--after", "first", "true")
    d.tpool("map", "--detach", "--after-any", "first", "true", input="a\n")
    assert "no job of yours" in d.tpool("submit", "--after", "frist", "true", status=1)[1]
    assert d.show(3)["after"] == [{"label": "first", "last_id": 2}] and d.show(4)["state"] == "waiting"
    gate.open()
    assert (d.wait(3)["state"], d.wait(4)["state"]) == ("skipped", "succeeded")


def test_after_failure(d):
    d.start().run(["false"], labels=["bad"])
    d.run(["true"])
    assert d.tpool("run", "--after-failure", "bad", "echo", "tidied")[0] == "tidied\n"
    assert "skipped" in d.tpool("run", "--after-failure", 2, "true", status=125)[1]


def test_a_label_waits_for_jobs_that_have_expired(d):
    d.start(max_finished=1)
    for program in ("false", "true", "true"):
        d.submit([program], labels=["l"])
        d.ok("wait", label="l")
    d.submit(["false"])
    d.ok("wait", all=True)
    until(lambda: len(d.jobs()) == 1)
    assert "skipped" in d.tpool("run", "--after", "l", "true", status=125)[1]


def test_a_retry_does_not_undo_an_end_for_the_jobs_that_had_it(d):
    parent = d.start().submit("exit $((TPOOL_ATTEMPT - 1))", hold=True)
    child = d.submit(["true"], after=[parent], delay=3600)
    for op in ("release", "retry"):
        d.ok(op, ids=[parent])
        d.wait(parent)
    d.kill()
    d.start().ok("edit", ids=[child], changes=dict(delay=0))
    assert (d.show(parent)["state"], d.wait(child)["state"]) == ("failed", "succeeded")
