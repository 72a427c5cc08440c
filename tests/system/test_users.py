"""One root daemon and two unprivileged users."""
import grp
import os
import pwd
import re
import shutil
import signal
import subprocess

import pytest

from harness import ME, ROOT, SANITIZED, alive, is_awaited, open_files, output_of, until

pytestmark = pytest.mark.skipif(ME != 0, reason="tests with other users need root")
ONE, TWO = pwd.getpwnam("daemon"), pwd.getpwnam("nobody")
GROUP = grp.getgrnam("users")


def as_user(d, uid, groups=(GROUP.gr_gid,)):
    """A connection that the kernel reports as that user's."""
    own = os.getgroups()
    os.setgroups(groups)
    os.setegid(uid)
    os.seteuid(uid)
    try:
        return d.connect()
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(own)


def public_programs(d):
    for name in ("tpool", "tpool-view", "tpoold", "tpoold-runner"):
        shutil.copy(d.build / name, d.dir)
    return d.dir


def start(d, pools="", **keys):
    d.start(pools, socket_group=GROUP.gr_name, **keys)
    return as_user(d, ONE.pw_uid), as_user(d, TWO.pw_uid)


def run(c, command, **fields):
    c.events.clear()
    c.ok("submit", command=command, follow=True, **fields)
    return c.event(lambda e: "job" in e)["job"], output_of(c.events).decode()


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


def test_only_ones_own_jobs_are_evicted(d):
    one, two = start(d, "max = 1\nqueue = 1\nwhen_full = discard-oldest")
    one.pipeline([{"op": "submit", "argv": d.gate().argv}] * 2)
    assert two.ask("submit", argv=["true"])["error"] == "queue_full"


def test_one_user_cannot_take_all_connections_or_memory(d):
    d.configure(socket_group=GROUP.gr_name).spawn(prefix=["prlimit", "--nofile=512"])
    d.ready()
    hoard = [as_user(d, ONE.pw_uid) for _ in range(65)]
    assert hoard.pop().read()["error"] == "quota"
    for c in hoard:
        try:
            c.socket.sendall(b" " * (4 << 20))
        except OSError:
            pass
    until(lambda: "too much memory" in d.log())
    assert run(as_user(d, TWO.pw_uid), "echo served")[1] == "served\n"


def test_a_users_own_daemon_needs_no_config_and_serves_only_them(d):
    d.build = public_programs(d)
    home = d.dir / "home"
    home.mkdir()
    os.chown(home, ONE.pw_uid, ONE.pw_gid)
    env = {**d.env, "HOME": str(home), "TPOOL_SOCKET": ""}
    them = {"user": ONE.pw_uid, "group": ONE.pw_gid, "env": env}
    with subprocess.Popen([d.build / "tpoold"], stderr=subprocess.PIPE, **them) as daemon:
        assert b"listening" in daemon.stderr.readline()
        assert d.tpool("run", "id", "-un", **them)[0] == ONE.pw_name + "\n"
        assert "only" in d.tpool("--socket", home / ".local/state/tpoold/tpoold.sock", "status", status=1)[1]
        daemon.terminate()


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


def test_twenty_first_commands_start_one_daemon(d):
    subprocess.run(["meson", "install", "--no-rebuild", "-C", d.build, "--destdir", d.dir], check=True, capture_output=True)
    home = d.dir / "home"
    home.mkdir()
    os.chown(home, TWO.pw_uid, -1)
    env = {**{k: v for k, v in d.env.items() if k != "TPOOL_SOCKET"}, "HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
    if os.path.exists("/run/tpoold.sock") or os.path.exists("/run/systemd/system") and subprocess.call(["systemctl", "cat", "tpoold"]) == 0:
        pytest.skip("this machine has a tpoold of its own")
    d.build = d.dir / "usr/local/bin"
    options = {"env": env, "user": TWO.pw_uid, "group": TWO.pw_gid, "extra_groups": []}
    d.tpool("list", status=69, **options)
    d.tpool("submit", "true", status=69, **{**options, "env": {**env, "TPOOL_AUTOSTART": "0"}})
    with open(d.dir / "callers-file", "w") as file:
        callers = [d.popen("sweep", "echo", ":::", n, pass_fds=[file.fileno()], **options) for n in range(20)]
    outputs, errors = zip(*(caller.communicate() for caller in callers))
    [pid] = map(int, re.findall(rb"stop it with: kill (\d+)", b"".join(errors)))
    try:
        assert outputs == tuple(b"%d\n" % n for n in range(20))
        assert os.readlink(f"/proc/{pid}/cwd") == "/" and os.getsid(pid) == pid
        assert not [name for name in open_files(pid) if "callers-file" in name or "pipe:" in name and name in open_files("self")]
        log = home / ".local/state/tpoold/tpoold.log"
        os.truncate(log, 1 << 20)
        d.tpool("run", "false", status=1, **options)
        assert "job 21 of pool default ended as failed: exit code 1" in log.read_text() and log.stat().st_size < 999
    finally:
        os.kill(pid, signal.SIGTERM)
        until(lambda: not alive(pid))


def test_tune_is_refused_under_its_own_name(d):
    start(d)
    command = f"setpriv --reuid {ONE.pw_uid} --regid {GROUP.gr_gid} --clear-groups {public_programs(d)}/tpool tune 2>&1"
    assert "tune is only for" in d.shell(command, status=1)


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
