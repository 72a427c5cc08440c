"""`tpool cancel` and `tpool signal`."""
from harness import stat_fields, until


def test_cancel_asks_before_it_kills(d):
    d.start("kill_grace = 1h")
    id = d.submit("trap 'echo bye; exit 0' TERM; echo up; while :; do sleep 0.01; done")
    until(lambda: d.output(id))
    d.ok("cancel", ids=[id])
    assert (d.wait(id)["state"], d.output(id)) == ("cancelled", b"up\nbye\n")


def test_stop_and_cont_freeze_the_whole_job(d):
    id = d.start().submit("setsid sleep 600 & echo $$ $!; wait")
    pids = until(lambda: d.output(id)).split()
    for name, state in (("STOP", "T"), ("cont", "S")):
        d.tpool("signal", name, id)
        until(lambda: all(stat_fields(int(pid))[0] == state for pid in pids))
