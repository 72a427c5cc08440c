"""`tpool metrics` and `tpool events`."""
import select
import subprocess

from harness import until


def test_metrics_pass_promtool(d):
    d.start("[pool other]").run(["false"])
    text = d.tpool("metrics")[0]
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert 'tpoold_jobs_finished_total{pool="default",outcome="failed"} 1\n' in text
    assert 'tpoold_job_run_seconds_bucket{pool="default",le="+Inf"} 1\n' in text


def test_events_as_text(d):
    events = d.start().popen("events")
    until(lambda: d.run(["true"], name="marker") and select.select([events.stdout], [], [], 0)[0])
    assert b": marker" in events.stdout.readline()
    d.stop()
    assert events.wait() == 69
