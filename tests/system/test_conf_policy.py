"""policy = adaptive on real processes. How near it comes to the best width is for the benchmark."""
import json
import os

from harness import handler_pool, until


def submit(d, count, **fields):
    d.pipeline([{"op": "submit", **fields}] * count)


def test_jobs_that_wait_get_every_worker_before_any_ends(d):
    gate = d.start("policy = adaptive\nmin = 1\nmax = 12\ntrim_interval = 20ms").gate()
    with d.connect() as events:
        events.ok("events")
        submit(d, 20, argv=gate.argv)
        until(lambda: (d.pool()["busy"], d.pool()["limited_by"]) == (12, "max"))
        assert events.event(lambda e: e["event"] == "pool")["reason"] == "adapt"
    assert "target 12, limited by max" in d.tpool("status")[0]
    d.reload("policy = adaptive\nmin = 1\nmax = 5\ntrim_interval = 20ms")
    d.kill()
    assert d.start().pool()["busy"] == 12
    gate.open()
    assert d.ok("wait", all=True)["counts"] == {"succeeded": 20}
    until(lambda: d.pool()["workers"] <= 3 and d.pool()["limited_by"] == "demand")
    assert any("cannot know" in note for note in json.loads(d.tpool("tune", "--json")[0])["notes"])


def test_jobs_that_compute_get_about_one_for_each_core(d):
    d.configure("policy = adaptive\nmin = 1").spawn(prefix=["taskset", "-c", str(min(os.sched_getaffinity(0)))])
    submit(d.ready(), 50, command="exec nice -n 19 sh -c 'while :; do :; done'")
    until(lambda: d.pool()["limited_by"] == "cpu" and d.pool()["busy"] > 1 and "limited by cpu" in d.show(50)["reason"])
    assert d.pool()["busy"] <= 4
    d.ok("cancel", all=True)


def test_it_keeps_to_the_budget(d):
    gate = d.start("policy = adaptive\nmin = 1\nuses = db=1\n[resources]\ndb = 3").gate()
    submit(d, 10, argv=gate.argv)
    until(lambda: d.pool()["target"] > 3 and d.pool()["limited_by"] == "demand")
    assert (d.pool()["busy"], d.pool()["workers"]) == (3, 3)


def test_handlers_and_blocked_submitters_count_as_demand(d):
    gate = d.gate()
    handler = d.program("handler", f'while read -r line; do {gate.shell}; echo "${{line%%,*}},\\"result\\":1}}"; done')
    d.start(handler_pool(handler, policy="adaptive", min=0, max=6, queue=0))
    with d.connect() as c:
        c.send(*[{"op": "submit", "pool": "h", "payload": 1, "block": True}] * 9)
        until(lambda: d.pool("h")["busy"] == 6)
        gate.open()
        assert all(c.reply()["ok"] for _ in range(9))
    assert d.ok("wait", all=True)["counts"] == {"succeeded": 9}
