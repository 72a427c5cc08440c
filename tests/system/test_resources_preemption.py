"""Preemptible jobs, and `tpool expedite`."""
import pytest

from accounts import ONE, as_user, needs_root, start
from harness import handler_pool, until
from lab import MACHINE, running, submit

pytestmark = needs_root


def test_preemption_takes_the_fewest_jobs_and_they_keep_their_place(d):
    one, two = start(d, f"{MACHINE}[user]\nmax_gpus = 2")
    gate, brief = d.gate(), d.gate()
    for gpus in (2, 1, 1, 2):
        submit(one, gate, gpus=gpus, preemptible=True)
    queued_at = d.show(1)["queued_at"]
    submit(two, brief, gpus=2)
    until(lambda: running(d) == [2, 3, 5])
    job = d.show(1)
    assert (job["state"], job["preempted"], job["queued_at"]) == ("queued", 1, queued_at)
    assert [(a["state"], a["error"]) for a in job["attempts"]] == [("cancelled", "it was preempted, and requeued")]
    brief.open()
    until(lambda: running(d) == [1, 2, 3])


def test_nothing_is_preempted_in_vain_or_for_a_preemptible_job(d):
    one, two = start(d, MACHINE)
    gate = d.gate()
    submit(two, gate, gpus=2)
    submit(one, gate, gpus=2, preemptible=True)
    submit(two, gate, gpus=3)
    submit(two, gate, gpus=1, preemptible=True, priority=9)
    d.run(["true"])
    assert running(d) == [1, 2] and d.show(2)["attempt"] == 1 and "gets only what is idle" in d.show(4)["reason"]


def test_a_preempted_job_is_warned_and_may_save_its_work_across_a_restart(d):
    d.start("max = 1\nqueue = 0\nkill_grace = 30s")
    saving = d.gate()
    id = d.started(f"[ -e {d.dir}/saved ] && exit; trap 'touch {d.dir}/warned; {saving.shell}; touch {d.dir}/saved; exit' USR1;"
                   f"touch {d.dir}/ready; while :; do sleep 0.05; done", preemptible=True, warn_signal="USR1", on_finish="true")[0]
    until((d.dir / "ready").exists)
    other = d.submit(f"test -e {d.dir}/saved")
    until((d.dir / "warned").exists)
    assert d.show(other)["reason"] == "it waits for preempted jobs to end"
    d.kill()
    d.start()
    saving.open()
    assert d.wait(other)["state"] == "succeeded" and (d.wait(id)["state"], d.show(id)["attempt"]) == ("succeeded", 2)
    assert len(d.jobs()) == 3


def test_a_payload_cannot_be_preemptible(d):
    assert "--preemptible" in d.start(handler_pool("cat")).ask("submit", pool="h", payload=1, preemptible=True)["message"]


@pytest.mark.parametrize("fields", [{}, {"gpus": 4}])
def test_an_expedited_job_goes_before_every_other(d, fields):
    one, two = start(d, MACHINE.replace("max = 8\nkill", "max = 1\nkill") if not fields else MACHINE)
    gate = d.gate()
    submit(one, gate, **fields)
    ids = [c.ok("submit", argv=["true"], priority=priority, **fields)["id"] for c, priority in ((two, 5), (one, 5), (two, 0), (one, 0))]
    assert one.ask("expedite", ids=[ids[-1]])["error"] == "denied" and d.ok("expedite", ids=[ids[-1]])["count"] == 1
    assert "is expedited" in one.ask("edit", ids=[ids[-1]], changes=dict(command="sleep 1d"))["message"]
    d.kill()
    d.start()
    gate.open()
    jobs = d.ok("wait", ids=ids)["jobs"]
    assert min(jobs, key=lambda job: job["started_at"])["id"] == ids[-1] and jobs[-1]["act"] == "expedited"
    as_user(d, ONE.pw_uid).ok("retry", ids=[ids[-1]])
    assert not d.wait(ids[-1])["expedited"]


def test_a_full_quota_preempts_nothing_and_stops_no_edit_that_takes_no_room(d):
    one, two = start(d, "max = 1", max_total_input="1M")
    submit(two, d.gate(), preemptible=True)
    one.ok("submit", argv=["true"], stdin="x" * (1 << 20), hold=True)
    assert one.ask("submit", argv=["true"])["error"] == "quota"
    assert one.ok("edit", ids=[2], changes=dict(timeout=60)) and d.ok("expedite", ids=[2]) and "preempted" not in d.log()


def test_a_requeue_ends_an_expedite(d):
    one, _ = start(d, "max = 1")
    gate = d.gate()
    one.ok("submit", argv=gate.argv, hold=True)
    assert d.ok("expedite", ids=[1]) and one.ask("edit", ids=[1], changes=dict(cwd="/"))["error"] == "denied" and one.ok("release", ids=[1])
    until(lambda: running(d) == [1])
    submit(one, gate, priority=1)
    one.ok("requeue", ids=[1])
    d.ok("pause")
    until(lambda: d.show(1)["state"] == "queued")
    assert not d.show(1)["expedited"] and d.ok("resume")
    until(lambda: running(d) == [2])


def test_a_job_does_not_preempt_the_job_that_submits_it(d):
    gate = d.start("max = 1").gate()
    d.submit(f"tpool submit true; {gate.shell}", preemptible=True, env=d.env)
    assert until(lambda: d.jobs()[1:])[0]["preemptible"] and "preempted" not in d.log()


def test_a_preemptible_job_leaves_a_limits_last_place_to_a_promised_job_unless_that_waits_for_it(d):
    gate = d.start("max = 4\n[machine]\ncpus = 2").gate()
    d.ok("limit", label="l", user="all", most=1)
    d.started(f"{gate.shell}; tpool wait 3", cpus=1, env=d.env)
    wide = d.submit(["true"], cpus=2, labels=["l"])
    spare = d.submit(["true"], preemptible=True, labels=["l"])
    assert f"kept for job {wide}" in d.show(spare)["reason"]
    gate.open()
    assert d.wait(spare)["finished_at"] <= d.wait(wide)["started_at"]
