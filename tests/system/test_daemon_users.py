"""One root daemon and two unprivileged users: what each may see and do."""
import json
import os
import re
import subprocess

import pytest

from accounts import GROUP, ONE, TWO, as_user, needs_root, public_programs, run, start
from harness import ME, ROOT, SANITIZED, handler_pool, is_awaited, until
from lab import MACHINE, reload, running, submit

pytestmark = needs_root


def test_a_job_has_its_submitters_rights_and_no_more(d):
    one, _ = start(d)
    job, out = run(one, "id > /dev/stdout")
    assert (job["user"], out) == (ONE.pw_name, subprocess.check_output(["id", ONE.pw_name], text=True))
    (d.dir / "private").mkdir(0o700)
    assert "Permission denied" in run(one, "true", cwd=str(d.dir / "private"))[0]["error"]
    assert run(one, f"ls {d.state}")[0]["state"] == run(one, "kill -0 $PPID")[0]["state"] == "failed"


def test_a_user_cannot_reach_the_runner_through_a_job_that_is_starting(d, lease):
    one, _ = start(d)
    (d.dir / "slow").write_text("#!/bin/sh\n")
    (d.dir / "slow").chmod(0o755)
    with lease(d.dir / "slow") as leased:
        id = one.ok("submit", argv=[str(d.dir / "slow")])["id"]
        until(lambda: is_awaited(leased))
        pid = until(lambda: d.show(id).get("pid"))
        assert f"Uid:{chr(9).join(['', *[str(ONE.pw_uid)] * 4])}\n" in open(f"/proc/{pid}/status").read()
        for name in ("mem", "maps", "environ", "fd/1"):
            assert "Permission denied" in run(one, f"cat /proc/{pid}/{name} 2>&1")[1]
        assert run(one, f"kill -STOP {pid}")[0]["state"] == "succeeded"
        d.ok("cancel", ids=[id])
        assert d.wait(id)["state"] == "cancelled"
    out = run(one, "grep -E '^(.id|CapPrm|CapEff|CapAmb):' /proc/$$/status; head -c5 /proc/$$/environ >/dev/null && echo own")[1]
    assert re.findall(r"^Uid:(.*)", out, re.M)[0].split() == [str(ONE.pw_uid)] * 4
    assert re.findall(r"Cap...:\s+(\w+)", out) == ["0" * 16] * 3 and out.endswith("own\n")


@pytest.mark.skipif(SANITIZED, reason="a sanitizer keeps freed memory")
def test_a_jobs_memory_does_not_show_the_input_of_the_one_before(d):
    one, two = start(d, "max = 1")
    before = run(two, "true")[0]["max_rss"]
    run(one, "true", stdin="x" * (2 << 20))
    assert run(two, "true")[0]["max_rss"] < before + (1 << 20)


def test_only_the_sockets_group_may_connect(d):
    start(d)
    with pytest.raises(PermissionError):
        as_user(d, ONE.pw_uid, groups=[])


OPS = re.findall(r'\{"(\w+)",\s+op_', (ROOT / "src/server/ops/table.c").read_text())
# How each op is aimed at another user's jobs, with the other fields that it needs.
BY_ID = dict.fromkeys("show log follow input".split(), {})
BY_SELECTOR = {**dict.fromkeys("wait cancel retry requeue clean hold release list".split(), {}), "signal": {"signal": "KILL"},
               "edit": {"changes": {"name": "n"}}}
FOR_OWNER = {"step": {"number": 0, "record": {}}}
FOR_ADMIN = {**dict.fromkeys("reload pause resume history restart drain undrain expedite".split(), {}), "set": {"values": {}}}
HARMLESS = {**dict.fromkeys("hello status metrics usage events defaults batches".split(), {}), "forget": {"id": 2},
            "limit": {"label": "l", "most": 1}, "hook": {"label": "l"}, "batch": {"label": "l"},
            "recall": {"label": "secret", "id_columns": []}, "submit": {"argv": ["true"], "key": "k", "unique": "u"}}


def test_every_op_keeps_users_apart(d):
    assert sorted(OPS) == sorted([*BY_ID, *BY_SELECTOR, *FOR_OWNER, *FOR_ADMIN, *HARMLESS])
    one, two = start(d, "[machine]\ncpus = 1")
    two.ok("events")
    done = run(one, "echo secret", labels=["l", "secret"], key="k")[0]["id"]
    running = one.ok("submit", argv=d.gate().argv, labels=["l"], unique="u", name="secret", cpus=1)["id"]
    held = one.ok("submit", argv=["true"], labels=["l"], hold=True)["id"]
    one.ok("hook", label="secret", on_finish="true")
    until(lambda: d.show(running).get("pid"))

    def records():
        return [{**job, "cpu_time": 0, "memory_used": 0} for job in d.jobs()[:3]]
    before = records()
    for id in (done, running, held):
        for op, fields in BY_ID.items():
            assert two.ask(op, id=id, **fields)["error"] == "not_found"
        for op, fields in FOR_OWNER.items():
            assert two.ask(op, id=id, **fields)["error"] == "wrong_state"
        for field in ("after", "after_any", "after_failure"):
            assert two.ask("submit", argv=["true"], **{field: [id]})["error"] == "not_found"
    for op, fields in BY_SELECTOR.items():
        assert two.ask(op, ids=[done, running, held], **fields)["error"] == "not_found"
        for selector in ({"all": True}, {"label": "l"}, {"pool": "default"}, {"state": "running"}):
            reply = two.ok(op, **selector, **fields)
            assert not (reply.get("count") or reply.get("counts") or reply.get("jobs"))
    for op, fields in FOR_ADMIN.items():
        assert two.ask(op, **fields)["error"] == "denied"
    assert not [e for e in two.events if "job" in e]
    for op, fields in HARMLESS.items():
        reply = two.ask(op, **fields)
        assert "secret" not in str(reply) and "duplicate" not in reply and (reply["ok"] or op == "forget")
    assert records() == before and two.ok("status")["resources"][0]["jobs"] == []
    assert one.ok("submit", argv=["true"], labels=["l"]) and one.ok("wait", ids=[d.jobs()[-1]["id"]])
    assert d.ok("cancel", all=True)["count"] == 0


# What a user whom `allow` has since dropped sends for each op; None if it cannot make a job runnable.
WAYS_TO_RUN = {
    "submit": {"argv": ["true"]}, "edit": {"ids": [2], "changes": {"delay": 0}}, "release": {"ids": [2]}, "retry": {"ids": [1]},
    "cancel": {"ids": [3]},
    **dict.fromkeys("batch batches recall limit input restart requeue step usage".split()),
    "hook": {"label": "l", "on_finish": "true"},
    **dict.fromkeys("defaults hello status metrics events show list log follow forget wait clean hold signal".split()),
    **dict.fromkeys("pause resume set reload history drain undrain expedite".split()),
}


def test_no_op_runs_a_job_of_a_user_who_is_no_longer_allowed(d):
    assert set(OPS) == set(WAYS_TO_RUN)
    one, _ = start(d)
    run(one, "true")
    for fields in ({"hold": True}, {"hold": True}, {"after_any": [3]}):
        one.ok("submit", argv=["true"], **fields)
    one.ok("hook", label="l", on_finish="true")
    d.reload("user = bin\nallow = root", socket_group=GROUP.gr_name)
    for op, fields in WAYS_TO_RUN.items():
        assert not fields or one.ask(op, **fields).get("error") == (None if op == "cancel" else "denied")
    assert one.ok("hook", label="l") and "does not allow" in d.wait(5)["error"]
    assert d.ask("release", ids=[2])["error"] == d.ask("retry", ids=[1])["error"] == "denied"
    assert "does not allow" in d.wait(4)["error"] and d.pool()["started"] == 1


def test_retry_revives_no_dependent_past_allow_or_the_quota(d):
    one, _ = start(d, "[pool b]")
    one.ok("submit", argv=["false"])
    for pool in ("b", "default", "default"):
        one.ok("submit", argv=["true"], after=[1], pool=pool)
    one.ok("wait", all=True)
    d.reload("[pool b]\nallow = root", socket_group=GROUP.gr_name, max_jobs_per_user=2)
    d.ok("pause")
    assert "not retried" in one.ok("retry", ids=[1])["passed_over"]
    assert d.states() == ["queued", "skipped", "waiting", "skipped"]


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has to be the first library")
def test_one_users_failed_lookup_holds_up_nobody_else(d):
    (d.dir / "down").touch()
    d.configure("max = 1", socket_group=GROUP.gr_name).spawn(env={
        "LD_PRELOAD": str(d.build / "tests/libfaults.so"), "UNKNOWN_UID": str(ONE.pw_uid), "UNKNOWN_FILE": str(d.dir / "down")})
    id = as_user(d.ready(), ONE.pw_uid).ok("submit", argv=["true"])["id"]
    until(lambda: "cannot look up" in (d.show(id)["reason"] or ""))
    assert run(as_user(d, TWO.pw_uid), "echo $USER")[1] == TWO.pw_name + "\n" and not d.pool()["error"]
    (d.dir / "down").unlink()
    assert d.wait(id)["state"] == "succeeded"


def test_users_do_not_share_a_session_keyring(d):
    if subprocess.run(["keyctl", "session", "-", "true"], capture_output=True).returncode:
        pytest.skip("keyrings are not available here")
    d.configure(socket_group=GROUP.gr_name).spawn(prefix=["keyctl", "session", "-"])
    one, two = as_user(d.ready(), ONE.pw_uid), as_user(d, TWO.pw_uid)
    assert run(one, "keyctl add user secret x @s && keyctl search @s user secret")[0]["state"] == "succeeded"
    assert run(two, "keyctl search @s user secret")[0]["state"] == "failed"


def test_user_and_allow(d):
    one, two = start(d, f"max = 1\nqueue = 0\noverflow = theirs\n[pool theirs]\nuser = bin\nallow = {ONE.pw_name}\n"
                        f"[pool club]\nallow = @{GROUP.gr_name}")
    assert run(one, "id -un", pool="theirs")[1] == "bin\n"
    assert two.ask("submit", argv=["true"], pool="theirs")["error"] == "denied"
    own = run(two, "true", pool="club")[0]["id"]
    assert two.ask("edit", ids=[own], changes=dict(pool="theirs"))["error"] == "denied"
    d.submit(d.gate().argv)
    assert two.ask("submit", argv=["true"])["error"] == "queue_full"
    assert one.ok("submit", argv=["true"])["pool"] == "theirs"


def test_users_take_turns_whatever_their_priority(d):
    one, two = start(d, "max = 1", max_jobs_per_user=50)
    d.ok("pause")
    replies = one.pipeline([{"op": "submit", "argv": ["true"], "priority": 99}] * 51)
    assert replies[50]["error"] == "quota"
    id = two.ok("submit", argv=["true"])["id"]
    d.ok("resume")
    d.ok("wait", user="all")
    assert sorted(d.jobs(), key=lambda job: job["started_at"])[1]["id"] == id


def test_the_budget_names_no_job_of_another_user_and_remembers_usage(d):
    one, two = start(d, "[machine]\ncpus = 1")
    gate = d.gate()
    one.ok("submit", argv=gate.argv, cpus=1)
    until(lambda: d.show(1)["state"] == "running")
    heavy, light = one.ok("submit", argv=["true"], cpus=1)["id"], two.ok("submit", argv=["true"], cpus=1)["id"]
    assert "held by 1 job of other users" in two.ok("show", id=light)["job"]["reason"]
    assert [resource["jobs"] for resource in two.ok("status")["resources"]] == [[], [], []]
    d.ok("pause")
    gate.open()
    d.wait(1)
    d.stop()
    d.start().ok("resume")
    assert d.wait(light)["started_at"] < d.wait(heavy)["started_at"]


def test_a_terminal_and_a_hook_are_their_owners(d):
    one, _ = start(d, f"on_failure = id -un > {d.dir}/hooked")
    id = one.ok("submit", command="stat -c 'owner %U.' $(tty); read line; exit 1", tty=True)["id"]
    assert until(lambda: re.findall(rb"owner (.*)\.\r\n", d.output(id))) == [ONE.pw_name.encode()]
    assert "only its owner" in d.tpool("attach", id, status=1)[1]
    one.ok("input", id=id, data="\r")
    assert d.wait(id) and d.wait(id + 1)["subject"] == id and (d.dir / "hooked").read_text() == ONE.pw_name + "\n"


def test_roots_selections_are_its_own_without_ids_or_a_user(d):
    one, _ = start(d)
    for c in one, d:
        c.ok("submit", argv=["true"], labels=["test"], hold=True)
        c.ok("wait", ids=[c.ok("submit", argv=["false"])["id"]])
    d.tpool("cancel", "--label", "test")
    d.tpool("clean", "--state", "failed")
    assert d.states() == ["waiting", "failed", "cancelled"]
    d.tpool("cancel", "--label", "test", "--user", "all")
    d.tpool("clean", 2)
    assert d.states() == ["cancelled", "cancelled"]


def test_a_job_has_its_submitters_group_and_no_more_than_their_limits(d):
    start(d)
    script = f"ulimit -n 300; exec {public_programs(d)}/tpool run -c 'id -g; ulimit -Hn; nice; ulimit -n 301'"
    done = subprocess.run(["nice", "-n", "3", "bash", "-c", script], user=ONE.pw_uid, group=GROUP.gr_gid, env=d.env, cwd=d.dir, text=True, capture_output=True)
    assert (done.returncode, done.stdout.split()) == (1, [str(GROUP.gr_gid), "300", str(min(os.nice(0) + 3, 19))])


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


@pytest.mark.skipif(ME != 0, reason="tests with other users need root")
def test_what_another_user_sees_and_may_do(d):
    def theirs(*arguments, status=0):
        done = subprocess.run([d.dir / "tpool", *map(str, arguments)], user=ONE.pw_uid, group=GROUP.gr_gid, env=d.env, cwd=d.dir, text=True, capture_output=True)
        assert done.returncode == status, done
        return done.stdout + done.stderr
    gate = d.start("[machine]\ngpus = 0,1", socket_group=GROUP.gr_name, show_jobs="all").gate()
    public_programs(d)
    d.started(f"{gate.shell}; : secret", gpus=1, name="training")
    assert re.search(r"running +default +root .*training  # on GPU 0", theirs("list"))
    assert "training" in theirs("show", 1) and "secret" not in theirs("show", 1) + theirs("list", "--json")
    assert "you have no jobs" in theirs("log", status=1) and theirs("wait") == "" == theirs("complete", "--", "cancel", "")
    for command in ("cancel", "log", "wait"):
        assert "job 1 belongs to root" in theirs(command, 1, status=1)
    assert "only for the user who runs" in theirs("expedite", 1, status=1) and "job 1 is running" in d.tpool("hold", "--user", "root")[1]
    assert "not yours" in theirs("stop", status=1)
    theirs("submit", "--hold", "--label", "l", "true")
    assert "add --user" in d.tpool("limit", "l", 1, status=1)[1]
    d.tpool("limit", "--user", ONE.pw_name, "l", 1)
    assert "no job has" in d.tpool("limit", "--user", "root", "l", 1)[1]
    assert json.loads(theirs("batches", "--json"))["limit"] == 1
    d.tpool("cancel", "--user", ONE.pw_name)
    assert "cancelled by root" in theirs("wait", 2, status=1) and "cancelled by root" in theirs("show")
