"""`tpool tune`."""
import json

from accounts import GROUP, ONE, needs_root, public_programs, start


def test_tune(d):
    assert "too short" in d.start("max = 1").tpool("tune", status=1)[1]
    d.ok("pause")
    d.pipeline([{"op": "submit", "argv": ["sleep", "0.1"]}] * 6)
    d.ok("resume")
    d.tpool("wait")
    report = json.loads(d.tpool("tune", "--json", "--try", "min=6,max=6,policy=queue-first", "--wait", "1ms")[0])
    assert report["jobs"] == 6 and "too short" in report["notes"][0] and report["present"]["peak_workers"] == 1
    assert (report["tried"]["p95_wait"], report["tried"]["policy"]) == (0, "queue-first")
    assert report["recommended"]["max"] == 6
    assert "[pool default]\nmin = 1\nmax = 6\n" in d.tpool("tune", "--wait", "1ms")[0]
    assert "observed" in (text := d.tpool("tune")[0]) and "####" in text
    assert d.pool()["max"] == 1


@needs_root
def test_tune_is_refused_under_its_own_name(d):
    start(d)
    command = f"setpriv --reuid {ONE.pw_uid} --regid {GROUP.gr_gid} --clear-groups {public_programs(d)}/tpool tune 2>&1"
    assert "tune is only for" in d.shell(command, status=1)
