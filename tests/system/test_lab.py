"""A machine that several users share: caps, preemption, expedites, drains and the admin's acts."""
import json
import subprocess
import time

import pytest

from harness import ME, handler_pool, until
from test_users import GROUP, ONE, OPS, TWO, as_user, start

pytestmark = pytest.mark.skipif(ME != 0, reason="tests with other users need root")
MACHINE = "max = 8\nkill_grace = 30s\n[pool b]\nmax = 8\n[machine]\ncpus = 8\nmemory = 8G\ngpus = 0,1,2,3\nskip_busy_gpus = no\n"


def reload(d, pools, **keys):
    d.reload(pools, socket_group=GROUP.gr_name, **keys)


def submit(c, gate, **fields):
    return c.ok("submit", argv=gate.argv, **fields)["id"]


def running(d):
    return [job["id"] for job in d.jobs(state="running")]


@pytest.mark.parametrize("cap, fields", [("max_gpus = 2", {"gpus": 1}), ("max_gpus = 50%", {"gpus": 1}), ("max_cpus = 5", {"cpus": 2}),
                                         ("max_memory = 2G", {"memory": 1 << 30}), ("max_running = 2", {})])
def test_a_cap_holds_across_pools_and_holds_up_no_one(d, cap, fields):
    one, two = start(d, f"{MACHINE}[user]\n{cap}")
    gate, key = d.gate(), cap.split()[0]
    replies = [one.ok("submit", argv=gate.argv, pool=pool, **fields) for pool in ("default", "b", "b", "default")]
    assert [key in reply.get("reason", "") for reply in replies] == [False, False, True, True]
    assert running(d) == [1, 2] and all(key in job["reason"] for job in one.ok("list", state="queued")["jobs"])
    assert two.ok("submit", argv=gate.argv, **fields)["state"] == "running"
    d.kill()
    assert running(d.start()) == [1, 2, 5] and key in d.show(3)["reason"]
    gate.open()
    assert d.ok("wait", pool="default", user="all")["counts"] == {"succeeded": 3}


def test_a_user_overrides_their_groups_and_those_override_all(d):
    one, two = start(d, f"{MACHINE}[user {ONE.pw_name}]\nmax_gpus = none\n[user @{GROUP.gr_name}]\nmax_gpus = 2\nshare = 2\n"
                        "[user]\nmax_gpus = 1\nmax_running = 3")
    assert [[c.ask("submit", argv=["true"], gpus=n)["ok"] for n in (1, 2, 4)] for c in (one, two, d)] == [
        [True, True, True], [True, True, False], [True, False, False]]
    user, = two.ok("status")["users"]
    assert [user[key] for key in ("user", "max_gpus", "max_running", "max_cpus", "share")] == [TWO.pw_name, 2, 3, None, 2]


def test_what_could_never_fit_under_a_cap_is_refused_on_every_way(d):
    one, _ = start(d, f"{MACHINE}[user]\nmax_gpus = 2")
    one.ok("wait", ids=[one.ok("submit", argv=["true"], gpus=4, preemptible=True)["id"]])
    one.ok("submit", argv=["true"], gpus=4, preemptible=True, hold=True)
    for reply in (one.ask("submit", argv=["true"], gpus=3), one.ask("edit", ids=[2], changes=dict(preemptible=False)),
                  one.ask("retry", ids=[1], changes={"preemptible": False})):
        assert reply["error"] == "too_large" and "max_gpus is 2" in reply["message"]


def test_a_lowered_cap_interrupts_nothing_and_loses_nothing(d):
    one, _ = start(d, MACHINE)
    gate = d.gate()
    for gpus in (3, 3):
        submit(one, gate, gpus=gpus)
    reload(d, f"{MACHINE}[user]\nmax_gpus = 1")
    assert running(d) == [1] and "no longer fits" in d.show(2)["reason"]
    gate.open()
    assert d.wait(1)["state"] == d.wait(one.ok("submit", argv=["true"], gpus=1)["id"])["state"] == "succeeded"
    reload(d, MACHINE)
    assert d.wait(2)["state"] == "succeeded"


def test_hooks_run_past_caps_and_drains(d):
    one, _ = start(d, "[user]\nmax_running = 1")
    submit(one, d.gate())
    d.ok("drain")
    one.ok("cancel", ids=[one.ok("submit", argv=["true"], on_finish="true")["id"]])
    assert d.wait(3)["state"] == "succeeded"


@pytest.mark.parametrize("text, message", [
    ("[user]\nmax_gpus = two", "max_gpus (\"two\") must be"), ("[user]\nmax_running = 50%", "must be a whole number"),
    ("[user]\nshare = 0", "must be a weight"), ("[user no-such-user]", "must be a user that exists"),
    ("[user @no-such-group]", "must be a group that exists"), ("max_gpus = 1", "belongs in [user]"),
    ("timeout = 2h\nmax_timeout = 1h", "timeout (2h) is above max_timeout (1h)")])
def test_bad_settings_change_nothing(d, text, message):
    d.start().submit(["true"], hold=True)
    assert message in d.configure(text).ask("reload")["message"] and d.states() == ["waiting"]


def test_the_settings_that_are_printed_read_back_the_same(d):
    def printed():
        return subprocess.check_output([d.build / "tpoold", "-c", d.conf, "--check"], text=True)
    d.configure(f"max_timeout = 2d\n{MACHINE}[user]\nmax_memory = 25%\nmax_gpus = 0\n[user @{GROUP.gr_name}]\nmax_gpus = none")
    d.conf.write_text(first := printed())
    assert "[user]\nmax_memory = 2G\nmax_gpus = 0\n" in first and printed() == first


def test_no_way_gets_past_max_timeout(d):
    d.start("[pool free]").run(["true"], timeout=7200)
    d.reload("max_timeout = 1h\n[pool free]")
    runs, waits = d.started(d.gate().shell)[0], d.submit(["true"], pool="free", timeout=7200, hold=True)
    for reply in (d.ask("submit", argv=["true"], timeout=3601), d.ask("edit", ids=[runs], changes=dict(timeout=3601)), d.ask("retry", ids=[1]),
                  d.ask("edit", ids=[waits], changes=dict(pool="default")), d.ask("retry", ids=[1], changes={"timeout": 3601})):
        assert reply["error"] == "too_large" and "max_timeout" in reply["message"]
    assert d.ok("retry", ids=[1], changes={"timeout": 3600})["count"] == 1
    d.reload("max_timeout = 50ms")
    assert d.run(d.gate().argv)["state"] == "timed_out"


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


def test_a_drain_starts_only_what_ends_in_time_and_says_why(d):
    one, _ = start(d, "[pool b]")
    by = time.time() + 3600
    assert one.ask("drain")["error"] == "denied"
    d.ok("drain", by=by, message="new disks")
    replies = [one.ok("submit", argv=d.gate().argv, pool="b", **fields) for fields in ({}, {"timeout": 3700}, {"timeout": 600})]
    assert ["new disks" in reply.get("reason", "") for reply in replies] == [True, True, False]
    assert "new disks" in one.ask("edit", ids=[3], changes=dict(timeout=3700))["message"]
    d.kill()
    assert d.start().ok("status")["drain"] == {"by": pytest.approx(by), "requeue": False, "message": "new disks"}
    assert running(d) == [3] and all("new disks" in job["reason"] for job in d.jobs(state="queued"))
    d.ok("undrain")
    until(lambda: running(d) == [1, 2, 3])
    assert d.ok("status")["drain"] is None


@pytest.mark.parametrize("delay", [None, 0.2])
def test_a_drain_requeues_what_still_runs(d, delay):
    gate = d.start().gate()
    id = d.started(gate.shell, on_finish="true")[0]
    d.ok("drain", requeue=True, by=delay and time.time() + delay)
    until(lambda: d.states() == ["queued"])
    assert "the machine is drained" in d.show(id)["attempts"][0]["error"]
    gate.open()
    d.ok("undrain")
    assert d.wait(id)["state"] == "succeeded"


def test_a_drain_that_requeues_starts_the_jobs_that_save_their_work(d):
    d.start().ok("drain", by=time.time() + 3600)
    ids = [d.submit(["true"], **fields) for fields in ({}, {"preemptible": True}, {"warn_signal": "USR1"})]
    assert d.states() == ["queued"] * 3
    d.ok("drain", requeue=True, by=time.time() + 3600)
    assert [d.wait(id)["state"] for id in ids[1:]] == ["succeeded"] * 2 and d.show(ids[0])["state"] == "queued"
    d.ok("drain", requeue=True)
    assert d.show(d.submit(["true"], preemptible=True))["state"] == "queued"


def test_an_admins_hold_edit_and_limit_stay(d):
    one, _ = start(d, "max = 8")
    gate = d.gate()
    one.ok("submit", argv=gate.argv, labels=["l"], hold=True)
    d.submit(["true"], labels=["l"], hold=True)
    assert d.ok("hold", ids=[1])["count"] == 1 and d.ok("edit", ids=[1], changes=dict(timeout=600, delay=0)) and d.ok("limit", label="l", user="all", most=1)
    d.kill()
    one = as_user(d.start(), ONE.pw_uid)
    for op, fields in (("release", {"ids": [1]}), ("edit", {"ids": [1], "changes": {"timeout": 601}}), ("limit", {"label": "l"}),
                       ("edit", {"ids": [1], "changes": {"labels": ["m"]}}), ("edit", {"ids": [1], "changes": {"at": 1}})):
        assert one.ask(op, **fields)["error"] == "denied"
    assert one.ok("edit", ids=[1], changes=dict(name="n")) and one.ok("cancel", ids=[1]) and one.ok("retry", ids=[1])
    assert "the admin has held it" in d.show(1)["reason"]
    d.ok("release", ids=[1])
    assert "by the admin's limit" in d.show(submit(one, gate, labels=["l"]))["reason"]
    d.ok("limit", label="l", user=ONE.pw_name)
    until(lambda: running(d) == [1, 3])


def test_an_admins_acts_are_logged_and_shown_to_the_owner(d):
    one, _ = start(d)
    one.ok("submit", argv=d.gate().argv, delay=3600)
    assert one.ok("hold", ids=[1]) and d.show(1)["acted_by"] is None
    for op, act, fields, state in (
            ("hold", "held", {}, "waiting"), ("release", "released", {}, "waiting"), ("edit", "edited", {"changes": {"delay": 0}}, "running"),
            ("signal", "signalled", {"signal": "CONT"}, "running"), ("requeue", "requeued", {}, "running"),
            ("cancel", "cancelled", {}, "cancelled"), ("retry", "retried", {}, "running")):
        assert d.ok(op, user=ONE.pw_name, **fields)["count"] == 1
        job = until(lambda: (job := one.ok("show", id=1)["job"])["state"] == state and job)
        assert (job["acted_by"], job["act"]) == ("root", act) and f"user 0 has {act} job 1 of user {ONE.pw_uid}" in d.log()


SHARED = set("id state attempt queued_at started_at finished_at devices granted user hold submitted_at due_at shared "
             "pool name timeout cpus memory gpus gpu_memory uses preemptible expedited reason expected_at".split())


def test_the_shared_view_has_no_secret_and_gives_no_right(d):
    one, two = start(d, MACHINE + handler_pool("cat").replace(f"allow = {ME}", f"allow = {ONE.pw_name}"), show_jobs="all")
    two.ok("events")
    planted = {"env": {"S": "secret"}, "set_env": {"T": "secret"}, "stdin": "secret", "labels": ["secret"], "columns": {"secret": "secret"},
               "on_failure": "echo secret", "name": "open"}
    one.ok("limit", label="secret", most=1)
    one.ok("wait", ids=[one.ok("submit", command="echo secret; echo secret >&2", key="secret", **planted)["id"],
                        one.ok("submit", argv=["secret"], cwd="/secret", stdout_path="/secret", **planted)["id"]])
    d.wait(3)
    stalled = [one.ok("submit", argv=["true"], cwd="/secret")["id"] for _ in range(2)]
    until(lambda: two.ok("show", id=stalled[1], shared=True)["job"].get("reason") == "a file that it needs is missing")
    one.ok("cancel", ids=stalled)
    one.ok("wait", ids=stalled)
    for _ in range(2):
        one.ok("submit", command=f"echo secret; {d.gate().shell}", unique=f"secret{_}", gpus=3, **planted)
    one.ok("submit", pool="h", payload="secret", hold=True)
    mine = two.ok("submit", argv=["true"], gpus=2)["id"]
    others = two.ok("list", shared=True, last_line=True)["jobs"][:-1]
    assert len(others) == mine - 1 and all(set(job) <= SHARED for job in others)
    assert [(job["user"], job["name"]) for job in others if len(job["devices"]) == 3] == [(ONE.pw_name, "open")]
    assert f"held by job {mine - 3}" in two.ok("show", id=mine)["job"]["reason"]
    assert two.ok("status")["next"] == [{"id": mine, "user": TWO.pw_name}] and f"next: job {mine} of {TWO.pw_name}" in d.tpool("status")[0]
    assert two.ok("list", shared=True, label="secret")["jobs"] == two.ok("list", shared=True, key_prefix="s")["jobs"] == []

    before, seen = d.jobs(user=ONE.pw_name), []
    aims = [{"id": id} for id in range(1, mine)] + [{"ids": [*range(1, mine)]}, {"user": ONE.pw_name}, {"state": "running"}, {}]
    for op in set(OPS) - {"events"}:
        seen += [two.ask(op, **aim, **more) for aim in aims for more in ({}, {"shared": True}, {"signal": "KILL"}, {"changes": {"name": "n"}})]
    assert "secret" not in json.dumps([seen, two.events]) and sum(reply["ok"] for reply in seen) > 20
    assert [(job["state"], job["name"], job["attempt"]) for job in d.jobs(user=ONE.pw_name)] == [
        (job["state"], job["name"], job["attempt"]) for job in before]
    reload(d, MACHINE)
    assert [job["id"] for job in two.ok("list", shared=True)["jobs"]] == [mine] and two.ask("show", id=1, shared=True)["error"] == "not_found"


def test_an_owner_cannot_prolong_a_job_past_a_promise(d):
    one, two = start(d, MACHINE)
    gate = d.gate()
    first = submit(one, gate, gpus=2, timeout=3600)
    submit(two, gate, gpus=4)
    brief, plain = submit(one, gate, gpus=1, timeout=600), submit(one, gate, timeout=600)
    assert running(d) == [first, brief, plain]
    assert [one.ask("edit", ids=[id], changes=dict(timeout=timeout))["ok"] for id, timeout in ((brief, 1200), (brief, 4000), (first, 4000), (plain, 9999))] == [
        True, False, False, True]
    assert d.ok("edit", ids=[first], changes=dict(timeout=4000))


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


def test_only_the_admin_stops_a_pools_hook(d):
    one, _ = start(d, f"on_finish = {d.gate().shell}")
    one.ok("wait", ids=[one.ok("submit", argv=["true"])["id"]])
    assert one.ask("cancel", all=True)["error"] == "denied" and d.ok("cancel", ids=[2])["count"] == 1


def test_a_job_does_not_preempt_the_job_that_submits_it(d):
    gate = d.start("max = 1").gate()
    d.submit(f"tpool submit true; {gate.shell}", preemptible=True, env=d.env)
    assert until(lambda: d.jobs()[1:])[0]["preemptible"] and "preempted" not in d.log()


def test_a_hook_that_its_owner_changes_is_an_ordinary_job(d):
    one, _ = start(d, MACHINE)
    one.ok("wait", ids=[one.ok("submit", argv=["true"], on_finish="true")["id"]])
    d.wait(2)
    d.ok("drain", message="new disks")
    one.ok("retry", ids=[2])
    assert d.wait(2)["attempt"] == 2
    one.ok("retry", ids=[2], changes={"command": "echo anything", "gpus": 2})
    assert "new disks" in d.show(2)["reason"]
    d.ok("undrain")
    assert (d.wait(2)["gpus"], d.output(2)) == (2, b"anything\n")


def test_a_caller_does_not_run_past_a_drain(d):
    one, _ = start(d, "queue = 0\nwhen_full = caller-runs\n" + MACHINE)
    d.ok("drain", message="new disks")
    reply = one.ask("submit", argv=["true"])
    assert reply["error"] == "queue_full" and "new disks" in reply["message"]


def test_a_preemptible_job_leaves_a_limits_last_place_to_a_promised_job_unless_that_waits_for_it(d):
    gate = d.start("max = 4\n[machine]\ncpus = 2").gate()
    d.ok("limit", label="l", user="all", most=1)
    d.started(f"{gate.shell}; tpool wait 3", cpus=1, env=d.env)
    wide = d.submit(["true"], cpus=2, labels=["l"])
    spare = d.submit(["true"], preemptible=True, labels=["l"])
    assert f"kept for job {wide}" in d.show(spare)["reason"]
    gate.open()
    assert d.wait(spare)["finished_at"] <= d.wait(wide)["started_at"]
