"""A batch is given again while its jobs are unfinished, beside other calls, or after a part has gone."""
import subprocess

import pytest

from harness import PATIENCE, read, until


def give(d, label, *words):
    return d.tpool("sweep", "--detach", "--resume", label, *words)[1]


def start_stubborn(d, gate, label):
    """Its job outlives its cancellation until the gate opens."""
    give(d, label, "-c", f"trap '' TERM; touch up; {gate.shell}; echo old > out #", ":::", 1)
    until((d.dir / "up").exists)


def test_calls_at_the_same_time_all_end(d):
    d.start()
    for number in range(25):
        calls = [d.popen("sweep", "--resume", f"b{number}", "false", ":::", *range(40), stderr=subprocess.DEVNULL) for _ in range(3)]
        assert [call.wait(PATIENCE) for call in calls] == [1, 1, 1]


def test_a_new_job_waits_for_a_replaced_one_though_the_one_between_is_cleaned(d):
    gate = d.start("max = 4\nkill_grace = 1h").gate()
    start_stubborn(d, gate, "b")
    give(d, "b", "-c", "echo between > out #", ":::", 1)
    d.shell("tpool cancel b && tpool clean b")
    give(d, "b", "-c", "echo new > out #", ":::", 1)
    assert d.show(3)["state"] == "waiting"
    gate.open()
    d.tpool("wait", "b")
    assert read(d, "out") == "new\n"


def test_a_label_can_be_waited_for_while_its_replaced_job_is_ending(d):
    gate = d.start("max = 4\nkill_grace = 1h").gate()
    start_stubborn(d, gate, "b")
    give(d, "b", "-c", "echo new > out #", ":::", 1)
    d.tpool("submit", "--after", "b", "cat", "out")
    gate.open()
    assert d.wait(3)["state"] == "succeeded" and d.tpool("log", 3)[0] == "new\n"


@pytest.mark.parametrize("after", [["--after-any", "b"], ["--after-any", 1], ["--after-failure", 1]])
def test_replacing_a_job_starts_nothing_that_waits_for_it(d, after):
    gate = d.start("max = 4").gate()
    give(d, "b", "-c", f"{gate.shell} #", ":::", 1)
    d.tpool("submit", *after, "true")
    give(d, "b", "-c", f"{gate.shell}; : #", ":::", 1)
    assert d.wait(2)["state"] == "skipped"


def test_a_label_can_be_waited_for_after_an_item_that_ran_twice_is_cleaned(d):
    d.start().shell("tpool sweep --resume z true ::: C A; tpool sweep --force --resume z true ::: C; tpool clean z --where 1=C")
    d.tpool("run", "--after", "z", "true")


def test_a_merge_runs_again_without_an_item_that_was_cleaned(d):
    def pipeline(*items):
        said = give(d, "w", "echo", ":::", *items)
        d.tpool("submit", "--resume", "m", "--after", "w", "-c", "tpool results w --csv | cut -d, -f1 | xargs >> merged")
        d.tpool("wait", "m")
        return said
    d.start()
    assert pipeline("A", "B") == ""
    assert "has 1 more from earlier calls" in pipeline("A")
    d.tpool("clean", "w", "--where", "1=B")
    assert "earlier calls" not in pipeline("A") + pipeline("A")
    assert [line.split()[1:] for line in read(d, "merged").splitlines()] == [["A", "B"], ["A"]]


def test_an_item_runs_again_without_a_partner_that_was_cleaned(d):
    def pipeline(*lanes):
        give(d, "lanes", "--names", "s,lane", "echo", "{s}", "{lane}", ":::", "A", "B", ":::", *lanes)
        d.tpool("sweep", "--resume", "join", "--after-each", "lanes", "--names", "s", "-c", "echo {s} >> runs", ":::", "A", "B")
    d.start()
    pipeline(1, 2)
    d.tpool("clean", "lanes", "--where", "s=B", "--where", "lane=2")
    pipeline(1)
    pipeline(1)
    assert sorted(read(d, "runs").split()) == ["A", "B", "B"]


@pytest.mark.parametrize("option", [["--delay", "1h"], ["--timeout", "1s"], ["--cpus", "0.5"], ["--priority", "-3"], ["--retries", 2]])
def test_a_job_that_has_not_started_gets_the_options_of_the_last_call(d, option):
    d.start().tpool("pause", "default")
    give(d, "t", *option, "true", ":::", 1)
    assert "1 kept" in give(d, "t", *option, "true", ":::", 1)
    assert "1 run again, the first because it has not started" in give(d, "t", "true", ":::", 1)
    d.tpool("resume", "default")
    assert d.wait(2)["state"] == "succeeded" and d.show(1)["state"] == "cancelled"


def test_a_mend_takes_no_more_of_the_quota(d):
    d.start(max_jobs_per_user=3).tpool("pause", "default")
    give(d, "q", "false", ":::", 1, 2, 3)
    assert "3 run again" in give(d, "q", "true", ":::", 1, 2, 3)
    d.tpool("resume", "default")
    d.tpool("wait", "q")


def test_a_job_that_was_edited_is_not_taken_for_the_one_asked_for(d):
    d.start().tpool("sweep", "--resume", "e", "--env", "V=1", "-c", "echo $V #", ":::", 1)
    d.tpool("edit", 1, "--env", "V=2")
    assert d.tpool("sweep", "--resume", "e", "--env", "V=2", "-c", "echo $V #", ":::", 1)[0] == "2\n"


def test_a_batch_cannot_wait_for_its_own_label(d):
    give(d.start(), "s", "true", ":::", 1)
    assert "wait for itself" in d.tpool("sweep", "--resume", "s", "--after", "s", "true", ":::", 1, status=2)[1]


def test_too_many_partners_are_refused_before_any_job_is_made(d):
    d.start().tpool("pause", "default")
    d.tpool("map", "--detach", "--label", "a", "true", input="x\n" * 1500)
    assert "no job was made" in d.tpool("map", "--detach", "--label", "b", "--after-each", "a", "true", input="x\n" * 1500, status=1)[1]
    assert len(d.jobs()) == 1500
