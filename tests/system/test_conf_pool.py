"""How a pool grows and shrinks, and what it does when it is full."""
import pytest

from harness import handler_pool, submit_all, until


def test_doubling_grows_and_trims_and_threads_follow(d):
    d.start("min = 2\nmax = 10\ntrim_interval = never")
    gate = d.gate()
    with d.connect() as events:
        events.ok("events")
        totals = []
        for _ in range(12):
            d.submit(gate.argv)
            totals.append(d.pool()["workers"])
        assert totals == [2, 2, 4, 4, 8, 8, 8, 8, 9, 10, 10, 10]
        assert (d.pool()["busy"], d.pool()["queued"]) == (10, 2)
        assert d.threads() == [f"default/{n}" for n in range(10)]
        gate.open()
        d.ok("wait", all=True)
        d.ok("set", values={"trim_interval": "20ms"})
        events.event(lambda e: e.get("to") == 3)
    assert [(e["reason"], e["from"], e["to"]) for e in events.events if e["event"] == "pool"] == [
        ("double", 2, 4), ("double", 4, 8), ("step", 8, 9), ("step", 9, 10),
        ("trim", 10, 8), ("trim", 8, 6), ("trim", 6, 5), ("trim", 5, 4), ("trim", 4, 3)]
    until(lambda: len(d.threads()) == 3)
    until(lambda: len(list(d.state.glob("runners/*.journal"))) == 3)


def test_queue_first(d):
    d.start("policy = queue-first\nmin = 2\nmax = 4\nqueue = 3\nkeep_alive = 30ms")
    assert d.pool()["workers"] == 0
    gate = d.gate()
    assert submit_all(d, gate, 8)[7]["error"] == "queue_full"
    until(lambda: d.states() == ["running"] * 2 + ["queued"] * 3 + ["running"] * 2)
    gate.open()
    until(lambda: len(d.threads()) == 2)


@pytest.mark.parametrize("when_full, error, states", [
    ("abort", "queue_full", ["running", "queued", "queued"]),
    ("caller-runs", "caller_runs", ["running", "queued", "queued"]),
    ("discard", None, ["running", "queued", "queued", "discarded"]),
    ("discard-oldest", None, ["running", "discarded", "queued", "queued"]),
    ("discard-newest", None, ["running", "queued", "discarded", "queued"]),
])
def test_when_full(d, when_full, error, states):
    d.start(f"max = 1\nqueue = 2\nwhen_full = {when_full}")
    assert submit_all(d, d.gate(), 4)[3].get("error") == error
    assert d.states() == states
    counter = f'outcome="discarded"}} {states.count("discarded")}\n'
    assert counter in d.ok("metrics")["text"]


def test_block_serves_in_order_and_closing_withdraws(d):
    d.start("max = 1\nqueue = 0\nwhen_full = block")
    gate = d.gate()
    d.submit(gate.argv)
    clients = {name: d.connect() for name in ("first", "leaver", "second")}
    for name, client in clients.items():
        client.send({"op": "hello"}, {"op": "submit", "argv": ["true"], "name": name})
        client.reply()
    clients.pop("leaver").close()
    assert len(d.jobs()) == 1
    gate.open()
    assert [client.reply()["id"] for client in clients.values()] == [2, 3]
    assert [job["name"] for job in d.jobs()] == [None, "first", "second"]


def test_tpool_on_a_full_pool(d):
    d.start("max = 1\nqueue = 0")
    d.submit(d.gate().argv)
    assert "is full" in d.tpool("submit", "true", status=75)[1]
    d.ok("set", values={"when_full": "caller-runs"})
    assert d.tpool("run", "--stdin", "-", "-c", "cat; exit 3", input="here", status=3)[0] == "here"
    assert d.tpool("submit", "echo", "too")[0] == "too\n"


def test_a_caller_does_not_run_what_needs_a_gpu_or_a_named_resource(d):
    d.start("max = 1\nqueue = 0\nwhen_full = caller-runs\n[machine]\ngpus = 0,1\n[resources]\ndb = 1").submit(d.gate().argv)
    for needs in (["--gpus", 1], ["--use", "db=1"]):
        assert d.tpool("run", *needs, "echo", "ran", status=125)[0] == ""
    assert "runs here" in d.tpool("run", "--cpus", 1, "true")[1]
    assert "status 3" in d.tpool("submit", "-c", "exit 3", status=1)[1]


def test_a_pool_that_overflows_by_its_max_timeout_gets_no_warning(d):
    d.start("max_timeout = 1h\noverflow = long\n[pool long]")
    assert d.run(["true"], timeout=7200)["pool"] == "long" and "never overflows" not in d.log()


def test_accepted_jobs_enter_a_full_queue(d):
    d.start("max = 1\nqueue = 0")
    d.submit(d.gate().argv)
    late = d.submit(["true"], delay=0.01)
    until(lambda: d.show(late)["state"] == "queued")


def test_overflow_comes_before_when_full(d):
    d.start("max = 1\nqueue = 1\noverflow = far\n[pool far]\nmax = 1\nqueue = 0")
    replies = submit_all(d, d.gate(), 4)
    assert [r.get("pool", r.get("error")) for r in replies] == ["default", "default", "far", "queue_full"]


def test_slots_stay_below_a_lowered_max(d):
    first, last = d.start("min = 4\nmax = 4").gate(), d.gate()
    ids = [d.started(gate.shell)[0] for gate in (first, first, last, last)]
    d.reload("max = 2")
    first.open()
    d.ok("wait", ids=ids[:2])
    later = [d.submit("echo $TPOOL_SLOT") for _ in range(4)]
    last.open()
    d.ok("wait", ids=later)
    assert {d.output(id) for id in later} <= {b"0\n", b"1\n"}


def test_a_blocked_submitter_is_refused_when_its_pool_gets_a_handler(d):
    d.start("[pool h]\nmax = 1\nqueue = 0\nwhen_full = block").submit(d.gate().argv, pool="h")
    with d.connect() as c:
        c.send({"op": "hello"}, {"op": "submit", "argv": ["true"], "pool": "h"})
        c.reply()
        d.reload(handler_pool("cat", max=1, queue=0, when_full="block"))
        assert c.reply()["error"] == "bad_request"
