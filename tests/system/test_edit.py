"""`tpool edit`, with `hold` and `release`."""
import json

import pytest

from harness import until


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


def test_editing_dependencies(d):
    first = d.start().submit(["true"], hold=True)
    second = d.submit(["true"], after=[first])
    assert d.ask("edit", ids=[first], changes=dict(after=[second]))["error"] == "bad_request"
    d.ok("edit", ids=[second], changes=dict(after=[]))
    assert d.wait(second)["state"] == "succeeded"


def test_the_timeout_of_a_running_job_changes_and_lasts(d):
    id = d.start().started(d.gate().shell, timeout=3600)[0]
    assert "only its timeout" in d.ask("edit", ids=[id], changes=dict(timeout=5, priority=1))["message"]
    assert d.ok("edit", ids=[id], changes=dict(timeout=7200)) and d.show(id)["timeout"] == 7200
    d.kill()
    assert d.start().show(id)["state"] == "running"
    d.ok("edit", ids=[id], changes=dict(timeout=0.001))
    assert (d.wait(id)["state"], d.show(id)["attempt"]) == ("timed_out", 1)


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


def test_a_timeout_that_has_passed_cannot_be_changed(d):
    id = d.start("kill_grace = 1m").started(f"trap 'touch {d.dir}/told' TERM; touch {d.dir}/ready; while :; do sleep 0.05; done")[0]
    until((d.dir / "ready").exists)
    d.ok("edit", ids=[id], changes=dict(timeout=0.001))
    until((d.dir / "told").exists)
    assert "told to end already" in d.ask("edit", ids=[id], changes=dict(timeout=3600))["message"]


def test_edit_one_job(d):
    d.start("[pool b]").submit(["true"], hold=True)
    for words, argv in ((["echo", "2"], ["echo", "2"]), (["--", "3", "4"], ["3", "4"])):
        assert d.tpool("edit", 1, *words)[0] == "" and d.show(1)["argv"] == argv
    d.tpool("edit", 1, "-c", "x", "--", 5)
    assert (d.show(1)["command"], d.show(1)["parameters"]) == ("x", ["5"])
    job = json.loads(d.tpool("edit", "--json", 1, "-p", "b", "--label", "x", "--label", "y")[0])
    assert (job["pool"], job["labels"]) == ("b", ["x", "y"])
    for words, cause in ((["--label", "x", "--pool", "b"], "--set-pool"), (["--priority", 1], "give job ids"), (["x", "echo", "--priority", 1], "not a job id")):
        assert cause in d.tpool("edit", *words, status=2)[1]


def test_edit_and_retry_a_selection(d):
    d.start("[pool b]\n[machine]\nmemory = 8G")
    for label in "xxy":
        d.run('[ "$TPOOL_POOL$FIXED" = b1 ]', labels=[label])
    assert "by --state" in d.tpool("edit", "--label", "x", "--priority", 9)[1]
    assert d.tpool("edit", "--label", "x", "--state", "failed", "--set-label", "z", "--priority", 3)[0] == "2 jobs edited\n"
    assert d.tpool("edit", 2, 3, "--name", "n")[0] == "2 jobs edited\n"
    assert d.tpool("retry", "--pool", "default", "--label", "z", "--set-pool", "b", "--memory", "1G", "--env", "FIXED=1")[0] == "2 jobs retried\n"
    d.tpool("wait", "--label", "z")
    assert [(job["priority"], job["name"], job["memory"]) for job in d.jobs()] == [(3, None, 1 << 30), (3, "n", 1 << 30), (0, "n", None)]
    d.tpool("edit", 3, "--", "echo", "mended")
    assert "failed (exit code 1), with the command that it had before" in d.tpool("show", 3)[0]


@pytest.mark.parametrize("command, status, said", [
    ("hold 1 3", 1, "only a job that is queued or waiting"), ("hold 2", 1, "queued or waiting"), ("retry 1", 1, "finished"),
    ("clean 1 2", 1, "finished"), ("signal CONT 2", 1, "running"), ("cancel 2", 0, "1 job had finished already"),
    ("release 1", 0, "1 job had no hold"), ("hold 3 3", 0, ""), ("retry 1 2 2 --state succeeded", 0, "")])
def test_a_job_that_cannot_be_changed(d, command, status, said):
    d.start().started(d.gate().shell)
    d.run(["true"])
    d.submit(["true"], hold=True)
    err = d.tpool(*command.split(), status=status)[1]
    assert said in err and bool(err) == bool(said)
