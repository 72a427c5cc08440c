"""The machine shuts down or loses power, and comes back."""
import json
import os
import re
import signal
import sqlite3

import pytest

from harness import alive, until

SAVES = "trap 'echo warned' USR1; trap 'echo saving; sleep 0.1; echo saved; exit 0' TERM; echo up; [ $TPOOL_ATTEMPT = 2 ] && exit; while :; do sleep 0.05; done"
KINDS = [({}, False), ({"warn_signal": "USR1", "warn_before": 1}, True), ({"preemptible": True}, True), ({"retries": 1}, True),
         ({"requeue": True}, True), ({"requeue": False, "retries": 1, "warn_signal": "USR1", "warn_before": 1}, False)]


def start_kinds(d):
    started = [d.started(SAVES, **fields) for fields, _ in KINDS]
    until(lambda: all(b"up" in d.output(id) for id, _, _ in started))
    return started


def pretend_reboot(d, down_for):
    """What is on disk is from another boot, and the journals have not reached it."""
    with sqlite3.connect(d.state / "tpoold.db") as db:
        db.execute("UPDATE meta SET boot_id = 'earlier'")
        db.execute("UPDATE jobs SET started_at = started_at - ?", [down_for])
    db.close()
    for path in (d.state / "runners").iterdir():
        path.unlink()


@pytest.mark.parametrize("all_at_once", [False, True])
def test_at_a_shutdown_jobs_save_and_those_that_can_run_again_do(d, all_at_once):
    d.start(f"max = {len(KINDS)}\nkill_grace = 2s")
    started = start_kinds(d)
    d.ok("pause")
    later = d.submit(["true"])
    assert d.stop() == 0
    for _, pid, runner in started:
        os.kill(runner, signal.SIGTERM)
        if all_at_once:
            os.kill(runner, signal.SIGHUP)
            os.killpg(pid, signal.SIGTERM)
    until(lambda: not any(alive(runner) for _, _, runner in started))
    d.start("max = 1").ok("resume")
    for (id, _, _), (fields, runs_again) in zip(started, KINDS):
        job = d.wait(id)
        assert (job["state"], job["attempt"]) == (("succeeded", 2) if runs_again else ("lost", 1)), fields
        assert d.output(id, attempt=1).endswith(b"saved\n")
        assert all_at_once or (b"warned" in d.output(id, attempt=1)) == ("warn_signal" in fields)
        assert "machine went down" in (job["attempts"][0] if runs_again else job)["error"]
        assert fields.get("preemptible") or job["started_at"] < d.wait(later)["started_at"]
    command = re.search(r"2 of your jobs were lost.*: tpool (.*)", d.tpool("status")[0])[1]
    assert "lost" not in d.tpool("status")[0]
    d.tpool(*command.split())
    assert [d.wait(id)["state"] for id, _, _ in started] == ["succeeded"] * len(KINDS)


def test_after_a_power_cut_the_same_jobs_run_again_and_the_downtime_is_not_billed(d):
    d.start(f"max = {len(KINDS)}")
    started = start_kinds(d)
    assert d.stop() == 0
    for _, pid, runner in started:
        os.kill(runner, signal.SIGKILL)
        os.killpg(pid, signal.SIGKILL)
    pretend_reboot(d, 7200)
    d.start()
    assert [d.wait(id)["state"] for id, _, _ in started] == ["succeeded" if again else "lost" for _, again in KINDS]
    assert sum(row["run_seconds"] for row in map(json.loads, d.tpool("usage", "--json")[0].splitlines())) < 600


def test_what_an_attempt_held_is_billed_although_its_start_was_never_stored(d):
    gate = d.gate()
    id, _, runner = d.start().started(gate.shell, cpus=1)
    until(lambda: d.show(id)["state"] == "running")
    d.kill()
    gate.open()
    until(lambda: not alive(runner))
    with sqlite3.connect(d.state / "tpoold.db") as db:
        db.execute("UPDATE jobs SET state = 1, started_at = NULL, holding = NULL")
    db.close()
    assert d.start().wait(id)["state"] == "succeeded"
    usage = json.loads(d.tpool("usage", "--json")[0].splitlines()[0])
    assert usage["cpu_seconds"] == pytest.approx(usage["run_seconds"], abs=0.01) and usage["cpu_seconds"] > 0


def test_a_runner_that_is_told_to_end_alone_is_replaced(d):
    id, _, runner = d.start("max = 1").started(SAVES, retries=1)
    until(lambda: d.output(id))
    os.kill(runner, signal.SIGTERM)
    assert d.wait(id)["attempt"] == 2
    _, _, runner = d.started("true")
    until(lambda: set(d.states()) == {"succeeded"})
    os.kill(runner, signal.SIGTERM)
    until(lambda: not alive(runner))
    assert d.run(["true"])["state"] == "succeeded"


def test_at_a_shutdown_a_job_has_the_time_that_it_asked_for(d):
    id, _, runner = d.start("kill_grace = 0.05s").started("trap 'sleep 0.5 && echo saved; exit' USR1; echo up; while :; do sleep 0.05; done", warn_signal="USR1", warn_before=100)
    until(lambda: d.output(id))
    d.ok("pause")
    os.kill(runner, signal.SIGTERM)
    until(lambda: d.show(id)["attempt"] == 2)
    assert d.output(id, attempt=1) == b"up\nsaved\n"


def test_a_script_with_no_requeue_runs_once_whatever_its_pool_says(d):
    d.start("retries = 2").shell("PATH=$(tpool slurm):$PATH; sbatch --no-requeue --wrap 'echo ran >> ran; false'")
    assert (d.wait(1)["state"], d.show(1)["attempt"], (d.dir / "ran").read_text()) == ("failed", 1, "ran\n")


def test_jobs_wait_for_a_directory_that_is_away(d):
    work = d.dir / "work"
    work.mkdir()
    d.start("max = 1").ok("pause")
    ids = [d.submit("echo $TPOOL_JOB_ID >> order", cwd=str(work), retries=n % 2) for n in range(30)]
    work.rename(d.dir / "away")
    d.ok("resume")
    assert d.run(["true"])["state"] == "succeeded"
    until(lambda: f"30 jobs of {d.show(1)['user']} cannot start: cannot enter directory {work}" in d.tpool("status")[0])
    assert "cannot enter directory" in d.show(ids[-1])["reason"]
    d.ok("cancel", ids=[ids.pop(0)])
    d.tpool("edit", ids[-1], "--cwd", d.dir)
    assert d.wait(ids.pop())["state"] == "succeeded"
    own = d.submit(["true"], cwd=str(work / "own"))
    d.run(["sleep", "1.5"])
    (d.dir / "away/own").mkdir()
    (d.dir / "away").rename(work)
    assert {(job["state"], job["attempt"]) for job in d.ok("wait", ids=ids)["jobs"]} == {("succeeded", 1)}
    assert sorted(map(int, (work / "order").read_text().split())) == ids
    assert d.wait(own)["state"] == "succeeded"
    until(lambda: not d.ok("status")["stalls"])
    d.run(["sleep", "0.2"])
    lone = d.run(["true"], cwd=str(d.dir / "typo"))
    assert lone["state"] == "failed" and "cannot enter directory" in lone["error"]
