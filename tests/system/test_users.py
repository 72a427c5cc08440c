"""One root daemon and two unprivileged users."""
import grp
import os
import pwd
import shutil
import subprocess

import pytest

from harness import ME, output_of, until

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


def test_only_the_sockets_group_may_connect(d):
    start(d)
    with pytest.raises(PermissionError):
        as_user(d, ONE.pw_uid, groups=[])


def test_every_op_keeps_users_apart(d):
    one, two = start(d)
    two.ok("events")
    done = run(one, "echo secret", labels=["l"], key="k")[0]["id"]
    running = one.ok("submit", argv=d.gate().argv, labels=["l"], unique="u")["id"]
    held = one.ok("submit", argv=["true"], labels=["l"], hold=True)["id"]
    before = d.jobs()
    for id in (done, running, held):
        for op in ("show", "log", "follow", "edit"):
            assert two.ask(op, id=id)["error"] == "not_found"
        for field in ("after", "after_any"):
            assert two.ask("submit", argv=["true"], **{field: [id]})["error"] == "not_found"
    for op in ("wait", "cancel", "retry", "clean", "hold", "release", "signal", "list"):
        extra = {"signal": "KILL"} if op == "signal" else {}
        assert two.ask(op, ids=[done, running, held], **extra)["error"] == "not_found"
        for selector in ({"all": True}, {"label": "l"}, {"pool": "default"}, {"state": "running"}):
            reply = two.ok(op, **selector, **extra)
            assert not (reply.get("count") or reply.get("counts") or reply.get("jobs"))
    for op in ("reload", "pause", "resume", "history", "set"):
        assert two.ask(op, **({"values": {}} if op == "set" else {}))["error"] == "denied"
    assert d.jobs() == before and not [e for e in two.events if "job" in e]
    assert two.ok("status")["pools"][0]["busy"] == 1 and two.ok("metrics")["text"]
    assert "duplicate" not in two.ok("submit", argv=["true"], key="k", unique="u")
    assert d.ok("cancel", all=True)["count"] == 0


def test_user_and_allow(d):
    one, two = start(d, f"max = 1\nqueue = 0\noverflow = theirs\n[pool theirs]\nuser = bin\nallow = {ONE.pw_name}\n"
                        f"[pool club]\nallow = @{GROUP.gr_name}")
    assert run(one, "id -un", pool="theirs")[1] == "bin\n"
    assert two.ask("submit", argv=["true"], pool="theirs")["error"] == "denied"
    own = run(two, "true", pool="club")[0]["id"]
    assert two.ask("edit", id=own, pool="theirs")["error"] == "denied"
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
    d.ok("wait", pool="default")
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
