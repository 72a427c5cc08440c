"""`tpool wait`: what it waits for, and what it reports."""
import pytest

from harness import until


def test_wait_counts_jobs_that_are_deleted_meanwhile(d):
    d.start(max_finished=1).ok("pause")
    d.pipeline([{"op": "submit", "argv": ["true"]}] * 300)
    with d.connect() as waiting:
        waiting.send({"op": "wait", "all": True})
        d.ok("resume")
        while d.pool()["finished"] < 300:
            d.ok("clean", all=True)
        assert list(waiting.reply()["counts"]) == ["succeeded"]


def test_wait_counts_what_its_jobs_have_left_running(d):
    gate = d.start().gate()
    d.submit(f"tpool run tpool submit {gate.shell}", labels=["l"], env=d.env)
    d.wait(1)
    assert d.ok("wait", label="l") == {"ok": True, "counts": {"succeeded": 1}, "expired": {}, "left": 1}


@pytest.mark.parametrize("selection", [[], ["--label", "l"]])
def test_wait_until_idle(d, selection):
    gate = d.start().gate()
    d.program("chain", f"{gate.shell}; [ $1 != 0 ] && tpool submit --label l ./chain $(($1 - 1))")
    d.tpool("submit", "--label", "l", "./chain", 2)
    assert "time ran out" in d.tpool("wait", "--idle", "--timeout", "10ms", *selection, status=1)[1]
    waiting = d.popen("wait", "--idle", *selection)
    gate.open()
    waiting.communicate()
    assert d.states() == ["succeeded", "succeeded", "failed"] and waiting.returncode == 1


def test_wait_says_what_its_jobs_left_behind(d):
    d.start().tpool("submit", "--label", "l", "tpool", "submit", *d.gate().argv)
    assert "submitted 1 more that has not finished" in d.tpool("wait", "--label", "l")[1]


def test_wait_names_an_old_failure_but_not_a_hook(d):
    d.start().run("exit 3", name="last week", on_failure="false")
    until(lambda: d.states() == ["failed"] * 2)
    d.submit(["true"])
    first, hint, counts = d.tpool("wait", status=1)[1].splitlines()
    assert first.startswith("tpool: before this wait, at 2") and first.endswith("job 1 failed (exit code 3): last week")
    assert "tpool clean" in hint and counts == "tpool: 1 succeeded, 1 failed"


def test_a_batch_of_no_items_can_be_waited_for(d):
    d.start().tpool("map", "--detach", "--label", "none", "true")
    assert d.tpool("wait", "--label", "none") == ["", ""]
    d.tpool("wait", "--label", "nome", status=1)
