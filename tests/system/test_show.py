"""`tpool show`: what is recorded of a job."""
import re

from harness import until


def test_usage_is_recorded(d):
    job = d.start().run(["python3", "-c", "import time\nx = b'x' * 50_000_000\nwhile time.process_time() < 0.1: pass"])
    assert job["max_rss"] > 50_000_000 and job["cpu_user"] + job["cpu_system"] >= 0.09
    assert job["submitted_at"] <= job["started_at"] <= job["finished_at"]


def test_show_prints_shell_text_with_its_values(d):
    script = "printf %s {1} \"<{10/}>\""
    out = d.start().tpool("sweep", "-c", script, ":::", 'a "$b"', *[":::", "x/y"] * 9)[0]
    [shown] = [line.split(None, 1)[1] for line in d.tpool("show")[0].splitlines() if line.split()[0] == "command"]
    assert "tpool_" not in shown and d.shell(shown) == out == 'a "$b"<y>'
    d.tpool("map", "-c", "true {.}", input="a.b\n")
    assert 'command  true "a"\n' in d.tpool("show")[0]


def test_show_and_list_tell_of_a_running_job(d):
    id, pid, _ = d.start().started("exec sleep 600")
    assert re.search(rf"pid  {pid}\n +CPU time  .*\n +memory  ", until(lambda: "memory  " in (out := d.tpool("show", id)[0]) and out))
    d.tpool("signal", "STOP", id)
    until(lambda: "frozen" in d.tpool("list")[0] and "frozen" in d.tpool("show")[0])


def test_a_running_job_shows_its_pid_and_usage_also_after_a_restart(d):
    gate = d.start().gate()
    burn = "import time\nwhile time.process_time() < 0.15: pass"
    hold = f"import os; held = b'x' * (30 << 20); os.system('{gate.shell}')"
    id, pid, _ = d.started(f"python3 -c '{burn}'; python3 -c \"{hold}\"; :")

    def is_measured(job):
        return job["pid"] == pid and (job["cpu_time"] or 0) >= 0.1 and job["memory_used"] >= 30 << 20

    until(lambda: is_measured(d.show(id)))
    d.kill()
    d.start()
    until(lambda: is_measured(d.jobs()[0]))
    gate.open()
    assert not {"pid", "cpu_time", "memory_used"} & {*d.wait(id), *d.show(id)}
