"""Every way into the queue meets every check."""
import sqlite3

import pytest

from harness import ME, fill, handler_pool, until
from test_users import GROUP, ONE, as_user

pytestmark = pytest.mark.skipif(ME != 0, reason="tests with other users need root")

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


def test_an_edit_cannot_make_what_submit_refuses(d):
    d.start(handler_pool("cat"))
    payload, terminal = d.submit(pool="h", payload=1, hold=True), d.submit(["true"], tty=True, hold=True)
    for refused in (d.ask("submit", pool="h", payload=1, tty=True), d.ask("edit", ids=[payload], changes=dict(tty=True)),
                    d.ask("edit", ids=[payload], changes=dict(set_env={"A": "b"})), d.ask("edit", ids=[terminal], changes=dict(pool="h", payload=1))):
        assert "cannot have a terminal, input or variables" in refused["message"]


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


def test_batch_hooks_count_as_jobs_and_their_text_is_charged(d):
    one = as_user(d.start(socket_group=GROUP.gr_name, max_jobs_per_user=2, max_total_input="1M"), ONE.pw_uid)
    assert [one.ask("hook", label=label, on_finish="true").get("error") for label in "abac"] == [None, None, None, "quota"]
    assert one.ask("submit", argv=["true"])["error"] == "quota"
    d.reload(socket_group=GROUP.gr_name, max_total_input="1M")
    errors = [one.ask("hook", label=str(n), on_finish=": " + "x" * 100_000).get("error") for n in range(13)]
    assert errors == [None] * 11 + ["quota"] * 2


@pytest.mark.parametrize("tag", ["a\0b", "deep"])
def test_only_a_hooks_fields_are_stored(d, tag):
    with d.start().connect() as c:
        text = '"a\\u0000b"' if tag != "deep" else "[" * 1100 + "]" * 1100
        c.socket.sendall(f'{{"op":"hook","label":"l","on_finish":"echo ran","tag":{text}}}\n'.encode())
        assert b'"ok":true' in c.lines.readline()
        d.kill()
    store = sqlite3.connect(d.state / "tpoold.db")
    assert store.execute("SELECT fields FROM batch_hooks").fetchall() == [('{"on_finish":"echo ran"}',)]
    store.close()
    d.start().ok("hook", label="l")
    assert d.output(d.wait(until(d.jobs)[0]["id"])["id"]) == b"ran\n"


def test_hooks_have_workers_of_their_own_which_users_share(d):
    gate = d.start("max = 1\n[pool b]", socket_group=GROUP.gr_name).gate()
    one = as_user(d, ONE.pw_uid)
    d.started(gate.shell)
    for _ in range(40):
        one.ok("submit", argv=["true"], pool="b", on_finish=gate.shell)
    until(lambda: d.ok("status")["hooks"] == {"running": 4, "queued": 36})
    d.submit(["true"], pool="b", on_finish=f"touch {d.dir}/told")
    until((d.dir / "told").exists)
    assert "at most 4 such hooks" in d.jobs(state="queued")[-1]["reason"]


def test_the_admins_hook_runs_for_a_user_whom_default_does_not_allow(d):
    one = as_user(d.start("allow = root\n[pool b]\non_finish = id -un", socket_group=GROUP.gr_name), ONE.pw_uid)
    assert "its hook could never run" in one.ask("submit", argv=["true"], pool="b", on_failure="true")["message"]
    one.ok("wait", ids=[one.ok("submit", argv=["true"], pool="b")["id"]])
    assert d.wait(2)["state"] == "succeeded" and d.output(2).decode() == f"{ONE.pw_name}\n"
    assert one.ask("edit", ids=[2], changes=dict(command="true"))["error"] == "denied"
