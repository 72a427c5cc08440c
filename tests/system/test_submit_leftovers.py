"""The processes that a job leaves behind."""
import pytest

from harness import alive, read_pid


@pytest.mark.parametrize("ending", ["succeeded", "cancelled"])
def test_no_process_is_left_behind(d, ending):
    gate = d.start("kill_grace = 50ms").gate()
    id = d.submit(f"""(setsid sh -c 'trap "" TERM; echo $$ > pid; sleep 600' &); {gate.shell}""", cwd=str(d.dir))
    stray = read_pid(d.dir / "pid")
    gate.open() if ending == "succeeded" else d.ok("cancel", ids=[id])
    assert d.wait(id)["state"] == ending
    assert not alive(stray)


def test_a_thousand_children_are_ended(d):
    d.start().run("for i in $(seq 1000); do setsid sleep 600 & echo $!; done")
    pids = d.output(1).split()
    assert len(pids) == 1000 and not any(alive(int(pid)) for pid in pids)


def test_what_a_job_leaves_at_work_may_finish(d):
    work = "for i in $(seq 15); do echo $i; sleep 0.1; done"
    job = d.start("linger = 1s").run(f"({work}) > {d.dir}/out &")
    assert (job["state"], job["leftovers"], len((d.dir / "out").read_text().split())) == ("succeeded", 0, 15)


@pytest.mark.parametrize("text, linger, state", [
    ("sleep 600 &", 0.05, "failed"), ("sleep 600 &", 0, "succeeded"),
    ("setsid sh -c 'touch left; exec sleep 600' & until [ -e left ]; do sleep 0.01; done", 0.05, "succeeded")])
def test_a_job_fails_if_a_process_of_its_session_had_to_be_killed(d, text, linger, state):
    job = d.start().run(text, linger=linger, cwd=str(d.dir))
    assert (job["state"], job["leftovers"], "killed" in (job["error"] or "")) == (state, 1, state == "failed")


def test_a_process_that_outlasts_the_first_may_finish(d):
    d.start().tpool("run", "bash", "-c", "seq 100000 | tee >(sleep 0.05; gzip >f.gz) >/dev/null")
    assert d.shell("zcat f.gz | tail -n 1") == "100000\n" and d.show(1)["leftovers"] == 0


@pytest.mark.parametrize("pool, options", [("linger = never", []), ("linger = 1h", ["--linger", "10ms"])])
def test_leftovers_are_killed_and_counted(d, pool, options):
    d.start(pool).tpool("submit", *options, "-c", "sleep 600 & sleep 600 &")
    assert d.wait(1)["state"] == ("failed" if options else "succeeded") and "2 killed" in d.tpool("show")[0]


def test_a_cancel_or_a_timeout_does_not_linger(d):
    d.start("linger = 1h")
    assert d.run("sleep 600 & sleep 600", timeout=0.1)["state"] == "timed_out"
    id, *_ = d.started("sleep 600 &")
    d.ok("cancel", ids=[id])
    assert d.wait(id)["finished_at"]
