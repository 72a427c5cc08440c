"""`tpool reload` and `tpool set`: changing and removing pools while they work."""
import contextlib
import signal
import sqlite3

from harness import is_connected, submit_all, until


def test_reload_resizes_at_once_and_interrupts_nothing(d):
    d.start("max = 1", tick="1h")
    gate = d.gate()
    submit_all(d, gate, 6)
    d.reload("min = 1\nmax = 4", tick="1h")
    assert (d.pool()["busy"], d.pool()["queued"]) == (4, 2)
    d.reload("max = 1", tick="1h")
    assert d.pool()["busy"] == 4
    gate.open()
    assert d.ok("wait", all=True)["counts"] == {"succeeded": 6}
    assert d.pool()["workers"] == 1
    d.configure("min = 5", tick="1h").process.send_signal(signal.SIGHUP)
    until(lambda: d.pool()["workers"] == 5)


def test_a_bad_reload_changes_nothing_and_set_lasts_until_the_next(d):
    d.start("min = 1\nmax = 3")
    d.tpool("set", "max=7")
    assert "max (7) is below min (9)" in d.tpool("set", "min=9", status=1)[1]
    d.configure("min = 4\nmax = 2\nmxa = 1")
    errors = d.tpool("reload", status=1)[1]
    assert f"{d.conf}:7: max (2) is below min (4)" in errors and f"{d.conf}:8: unknown key" in errors
    assert d.pool()["max"] == 7
    d.reload("min = 1\nmax = 3")
    assert d.pool()["max"] == 3


def test_a_removed_pool_finishes_its_jobs_even_after_a_restart(d):
    d.start()
    d.reload("[pool Extra]\nmax = 1\nnice = 7")
    gate = d.gate()
    d.submit(gate.argv, pool="EXTRA")
    queued = d.submit(["nice"], pool="extra")
    d.reload()
    assert d.ask("submit", argv=["true"], pool="extra")["error"] == "not_found"
    d.stop()
    d.start()
    assert d.pool("extra")["removed"]
    gate.open()
    d.wait(queued)
    assert d.output(queued) == b"7\n"
    until(lambda: not d.pool("extra") and not d.threads("extra"))


def test_a_removed_pool_is_paused_when_its_settings_no_longer_hold(d):
    id = d.start("[pool extra]\nnice = 7").submit(["true"], pool="extra", hold=True)
    d.reload()
    d.stop()
    with contextlib.closing(sqlite3.connect(d.state / "tpoold.db")) as db, db:
        db.execute("UPDATE pools SET settings = '[pool extra]' || char(10) || 'allow = departed-user'")
    d.start().ok("release", ids=[id])
    assert d.pool("extra")["paused"] and d.states() == ["queued"]
    assert "there is no user departed-user" in d.log()
    d.ok("resume", pool="extra")
    assert d.wait(id)["state"] == "succeeded"


def test_the_jobs_of_a_removed_pool_can_be_changed(d):
    d.start("[pool old]\nmax = 1").ok("pause", pool="old")
    ids = [d.submit(["true"], pool="old") for _ in range(2)]
    other = d.submit(["true"], hold=True)
    d.reload()
    for _ in range(2):
        d.tpool("edit", ids[0], "--name", "new", "--timeout", "1h")
        d.tpool("expedite", ids[1])
        d.tpool("edit", other, "--pool", "old", status=1)
        d.stop()
        d.start()
    d.tpool("resume", "old")
    assert [d.wait(id)["state"] for id in ids] == ["succeeded"] * 2


def test_a_batch_in_a_removed_pool_can_be_resumed(d):
    gate = d.gate()
    batch = ["sweep", "--resume", "b", "-c", f"{gate.shell}; echo {{}}", ":::", "a", "b", "c"]
    d.start("[pool old]\nmax = 1").tpool("sweep", "-p", "old", "--detach", *batch[1:])
    d.reload()
    resumed = d.popen("sweep", "-p", "old", *batch[1:])
    until(lambda: resumed.poll() is not None or is_connected(resumed.pid))
    gate.open()
    assert resumed.communicate()[0] == b"a\nb\nc\n" and resumed.returncode == 0 and len(d.jobs()) == 3
