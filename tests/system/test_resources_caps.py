"""Caps on what each user may hold and ask for."""
import subprocess

import pytest

from accounts import GROUP, ONE, TWO, needs_root, start
from lab import MACHINE, reload, running, submit

pytestmark = needs_root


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
