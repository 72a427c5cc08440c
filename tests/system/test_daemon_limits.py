"""Quotas and the other checks on every way into the queue, and a daemon short of descriptors or pids."""
import os
import resource
import subprocess

import pytest

from accounts import GROUP, ONE, TWO, as_user, needs_root, public_programs, run
from harness import ME, SANITIZED, fill, handler_pool, until

POOLS = "[pool b]\n" + handler_pool("cat").replace(f"allow = {ME}", f"allow = {ONE.pw_name}") + "[machine]\ncpus = 4\n"


def settings(pools=POOLS, **keys):
    return lambda d, *_: d.reload(pools, socket_group=GROUP.gr_name, **keys)


def take_unique(d, one, disk):
    one.ok("submit", argv=["true"], unique="u", hold=True)


def fill_disk(d, one, disk):
    fill(disk, 1 << 20)


# What is set up once job 1 has finished and job 2 is held; the fields that the way in gives, if it can; and
# the error on each way. A way that is left out lets the job in.
CHECKS = {
    "allow": (settings("allow = root\n[pool b]"), {}, dict.fromkeys(["submit", "edit", "retry", "release", "hook"], "denied")),
    "a pool that takes only payloads": (settings(f"handler = cat\nuser = {ME}\nallow = {ONE.pw_name}"), {},
                                        dict.fromkeys(["submit", "edit", "retry", "release", "hook"], "bad_request")),
    "the budget": (settings("[machine]\ncpus = 1"), {"cpus": 2}, dict.fromkeys(["submit", "edit", "retry"], "too_large")),
    "max_jobs_per_user": (settings(max_jobs_per_user=1), {}, dict.fromkeys(["submit", "retry", "hook"], "quota")),
    "max_total_input": (settings(max_total_input="1M"), {}, dict.fromkeys(["submit", "edit", "retry", "hook"], "quota")),
    "unique": (take_unique, {}, {"retry": "wrong_state"}),
    "the disk": (fill_disk, {}, dict.fromkeys(["submit", "edit", "retry", "hook"], "storage")),
}
WAYS = {
    "submit": lambda fields: {"argv": ["true"], **fields},
    "edit": lambda fields: {"ids": [2], "changes": {"name": "n", **fields}},
    "retry": lambda fields: {"ids": [1]},
    "release": lambda fields: {"ids": [2]},
    "hook": lambda fields: {"label": "l", "on_finish": "true"},
}


@needs_root
@pytest.mark.parametrize("check", CHECKS)
def test_each_way_in_meets_each_check(d, small_disk, check):
    set_up, fields, errors = CHECKS[check]
    one = as_user(d.start(POOLS, socket_group=GROUP.gr_name), ONE.pw_uid)
    one.ok("wait", ids=[one.ok("submit", argv=["true"], unique="u", cpus=2)["id"]])
    one.ok("submit", argv=["true"], hold=True, stdin="x" * (1 << 20))
    d.ok("pause")
    with as_user(d, ONE.pw_uid) as keeps_them:
        keeps_them.send({"op": "wait", "ids": [1, 2]})
        one.ok("list")
        set_up(d, one, small_disk)
        for way, request in WAYS.items():
            assert one.ask(way, **request(fields)).get("error") == errors.get(way), way
    small_disk.unlink(missing_ok=True)


@needs_root
def test_an_edit_cannot_make_what_submit_refuses(d):
    d.start(handler_pool("cat"))
    payload, terminal = d.submit(pool="h", payload=1, hold=True), d.submit(["true"], tty=True, hold=True)
    for refused in (d.ask("submit", pool="h", payload=1, tty=True), d.ask("edit", ids=[payload], changes=dict(tty=True)),
                    d.ask("edit", ids=[payload], changes=dict(set_env={"A": "b"})), d.ask("edit", ids=[terminal], changes=dict(pool="h", payload=1))):
        assert "cannot have a terminal, input or variables" in refused["message"]


@needs_root
def test_a_retry_and_a_submission_never_share_a_unique(d):
    d.start()
    for _ in range(30):
        d.ok("resume")
        id = d.run(["true"], unique="backup")["id"]
        d.ok("pause")
        with d.connect() as one, d.connect() as two:
            one.send({"op": "retry", "ids": [id]})
            two.send({"op": "submit", "argv": ["true"], "unique": "backup"})
            retried, submitted = one.reply(), two.reply()
        assert [job["id"] for job in d.jobs(state="queued")] == [submitted["id"]]
        assert retried["ok"] == (submitted["id"] == id)
        d.ok("cancel", all=True)


def test_clients_that_read_no_replies_share_one_allowance(d):
    """Each asks for 6 MiB, and then submits a job. Three may leave that much unread, and ten may not."""
    id = d.start().submit("#" * (120 << 10), hold=True)
    requests = [*[{"op": "show", "id": id}] * 52, {"op": "submit", "argv": ["true"], "hold": True}]
    clients = [d.connect() for _ in range(10)]

    def submitted():
        return len(d.ok("list", ids_only=True)["ids"]) - 1

    for client in clients[:3]:
        client.send(*requests)
    until(lambda: submitted() == 3)
    for client in clients[3:]:
        client.send(*requests)
    # Clients take turns, so the others have had as many.
    assert all(d.ok("show", id=id) for _ in range(2 * len(requests))) and submitted() <= 4
    for client in clients[:7]:
        with client:
            assert all(client.reply()["ok"] for _ in requests)
    # The rest have read nothing, so only the others' reading lets them go on.
    until(lambda: submitted() == 10)


def test_quotas(d):
    d.start(max_jobs_per_user=2, max_total_input="1M")
    request = {"op": "submit", "argv": ["true"], "hold": True}
    assert [r.get("error") for r in d.pipeline([request] * 3)] == [None, None, "quota"]
    d.ok("cancel", all=True)
    big = d.submit(["true"], stdin="x" * (1 << 20), hold=True)
    assert "max_total_input" in d.ask(**request)["message"]
    d.ok("cancel", ids=[big])
    until(lambda: d.ask(**request)["ok"])


@pytest.mark.skipif(SANITIZED, reason="sanitizers need descriptors of their own")
def test_exhausted_descriptors(d):
    with d.start().connect() as c:
        c.ok("hello")
        limits = resource.prlimit(d.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(d.process.pid, resource.RLIMIT_NOFILE, (7, limits[1]))
        id = c.ok("submit", argv=["true"])["id"]
        late = d.connect()
        until(lambda: "Too many open files" in (c.ok("status")["pools"][0]["error"] or ""))
        until(lambda: "cannot accept" in d.log())
        resource.prlimit(d.process.pid, resource.RLIMIT_NOFILE, limits)
        assert late.ok("wait", ids=[id])["counts"] == {"succeeded": 1}
    assert d.log().count("cannot accept") == d.log().count("stay queued") == 1


@pytest.mark.skipif(ME != 0, reason="needs root, for a user whose processes can be counted")
@pytest.mark.skipif(SANITIZED, reason="a sanitizer's own threads spoil the count")
@pytest.mark.parametrize("spare", [0, 1, 2], ids=["thread", "runner", "job"])
def test_exhausted_pids(d, spare):
    uid = 3_000_000 + os.getpid() * 4 + spare
    d.build = public_programs(d)
    d.configure("min = 0").spawn(user=uid, group=uid, extra_groups=[])

    def limit(value):
        for pid in subprocess.check_output(["pgrep", "-u", str(uid), "tpoold"], text=True).split():
            subprocess.run(["prlimit", f"--pid={pid}", f"--nproc={value}:"], user=uid, group=uid)

    until(lambda: "listening" in d.log())
    with as_user(d, uid) as c:
        limit(len(os.listdir(f"/proc/{d.process.pid}/task")) + spare)
        id = c.ok("submit", argv=["true"])["id"]
        until(lambda: "temporarily unavailable" in (c.ok("status")["pools"][0]["error"] or ""))
        limit(100)
        assert c.ok("wait", ids=[id])["jobs"][0]["attempt"] == 1
        assert c.ok("show", id=id)["job"]["state"] == "succeeded"
    assert d.stop() == 0


def test_edits_do_not_add_up(d):
    id = d.start(max_total_input="100K").submit(["true"], hold=True)
    for n in range(30):
        d.ok("edit", ids=[id], changes=dict(command=f"echo {n:10000}", stdin=f"{n:10000}"))


def test_workers_leave_descriptors_for_clients(d):
    d.configure("max = 150").spawn(prefix=["prlimit", "--nofile=128"])
    gate = d.ready().gate()
    d.pipeline([{"op": "submit", "argv": gate.argv}] * 150)
    until(lambda: "open files" in (d.pool()["error"] or ""))
    clients = [d.connect() for _ in range(20)]
    assert all(c.ok("log", id=1) for c in clients)
    gate.open()
    assert d.ok("wait", all=True)["counts"] == {"succeeded": 150}
    until(lambda: not d.pool()["error"])


@needs_root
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
