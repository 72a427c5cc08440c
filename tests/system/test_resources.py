"""The budget: CPUs, memory, GPUs and named resources."""
import json
import random
import sys
import time

import pytest

from harness import ROOT, handler_pool, until

MACHINE = "[machine]\ncpus = 4\nmemory = 1G\ngpus = 0,1\n[resources]\ndatabase = 2\n"
MIB = 1 << 20


def start(d, pools="max = 16", **keys):
    return d.start(f"{pools}\n{MACHINE}", **keys)


def used(d, name):
    return next(resource["used"] for resource in d.ok("status")["resources"] if resource["name"] == name)


def hog(mebibytes, seconds):
    return [sys.executable, "-Sc", f"import time; held = b'x' * ({mebibytes} << 20); time.sleep({seconds})"]


def test_a_job_is_told_what_it_has(d):
    out = start(d).tpool("run", "--cpus", "1.5", "--memory", "100M", "--gpus", "2", "--use", "database=1", "-c",
                         "echo $TPOOL_CPUS $OMP_NUM_THREADS $TPOOL_MEMORY $TPOOL_GPUS $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER")[0]
    assert out.split() == ["1.5", "2", str(100 * MIB), "2", "0,1", "PCI_BUS_ID"]
    assert (d.show(1)["devices"], d.show(1)["uses"], used(d, "gpus")) == (["0", "1"], {"database": 1}, 0)


@pytest.mark.parametrize("fields, error", [
    ({"cpus": 5}, "too_large"), ({"memory": 2 << 30}, "too_large"), ({"gpus": 3}, "too_large"),
    ({"uses": {"database": 3}}, "too_large"), ({"uses": {"databse": 1}}, "bad_request"), ({"gpus": 1.5}, "bad_request"),
    ({"cpus": -1}, "bad_request"), ({"memory": "8G"}, "bad_request")])
def test_a_bad_request_is_refused(d, fields, error):
    held = start(d).submit(["true"], hold=True)
    assert d.ask("submit", argv=["true"], **fields)["error"] == d.ask("edit", ids=[held], changes=fields)["error"] == error


def test_a_job_that_waits_for_resources_holds_no_worker_and_says_why(d):
    gate = start(d, "min = 0\nmax = 8\n[pool b]").gate()
    holder = d.submit(gate.argv, uses={"database": 2}, pool="b", timeout=1000)
    until(lambda: d.show(holder)["state"] == "running")
    waiting = [d.submit(["true"], uses={"database": 1}) for _ in range(3)]
    assert f"waits for 1 of database, held by job {holder}; it should start in" in d.show(waiting[0])["reason"]
    assert d.pool()["workers"] == 0 and d.run(["true"])["state"] == "succeeded"
    assert "held by job 1" in d.tpool("list")[0] and "job 1" in d.tpool("status")[0]
    assert 'tpoold_resource_used{resource="database"} 2' in d.tpool("metrics")[0]
    gate.open()
    assert d.ok("wait", all=True)["counts"] == {"succeeded": 5}
    assert json.loads(d.tpool("tune", "--json")[0])["present"]["rejections"] == 0


@pytest.mark.parametrize("earlier", [[["true"]], [["sleep", "1"]]])
def test_no_time_is_named_on_a_guess(d, earlier):
    start(d)
    for argv in earlier:
        d.run(argv, uses={"database": 2})
    holder = d.submit(["sleep", "600"], uses={"database": 2})
    until(lambda: d.show(holder)["state"] == "running")
    assert "no telling" in d.show(d.submit(["true"], uses={"database": 1}))["reason"]


def test_an_adopted_job_keeps_its_devices(d):
    gate = start(d).gate()
    ids = [d.started(gate.shell, gpus=share)[0] for share in (0.5, 0.5)]
    d.kill()
    ids.append(d.start().started(gate.shell, gpus=1)[0])
    assert [d.show(id)["devices"] for id in ids] == [["0"], ["0"], ["1"]]
    assert d.show(d.submit(["true"], gpus=0.1))["state"] == "queued"
    assert f'tpoold_gpu_job{{device="1",id="{ids[2]}"}} 1' in d.tpool("metrics")[0]


def test_a_lowered_budget_interrupts_nothing_and_blocks_no_one(d):
    gate = start(d).gate()
    running, wide = d.started(gate.shell, cpus=4)[0], d.submit(["true"], cpus=4)
    d.reload("[machine]\ncpus = 2")
    assert "no longer fits" in d.show(wide)["reason"]
    narrow = d.submit(["true"], cpus=1)
    gate.open()
    assert d.wait(running)["state"] == d.wait(narrow)["state"] == "succeeded"
    d.kill()
    assert d.start().show(wide)["state"] == "queued"
    d.reload(MACHINE)
    assert d.wait(wide)["state"] == "succeeded"


def test_a_wide_job_starts_among_an_endless_stream_of_narrow_ones(d):
    def feed():
        while d.pool()["queued"] < 8:
            d.submit(["sleep", f"0.0{random.randint(1, 5)}"], cpus=1)
        return d.show(wide)["state"] == "succeeded"
    start(d).pipeline([{"op": "submit", "argv": ["sleep", "0.03"], "cpus": 1}] * 8)
    wide = d.submit(["true"], cpus=4)
    until(feed)


def test_kills_never_put_jobs_over_the_budget(d):
    """Each job locks the devices that it was given, and as many of four files as it has CPUs."""
    job = d.program("job", f"""exec {sys.executable} -Sc '
import fcntl, os, time
def lock(name):
    try:
        return not fcntl.flock(os.open(name, os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
cpus = int(os.environ["TPOOL_CPUS"])
for number in range(4):
    cpus -= cpus > 0 and lock(f"cpu{{number}}")
assert cpus == 0 and all(lock("gpu" + name) for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name)
time.sleep(0.03)'""")
    chance = random.Random(1)
    start(d).pipeline([{"op": "submit", "argv": [str(job)], "cwd": str(d.dir), "cpus": chance.randint(1, 3),
                        "gpus": chance.randint(0, 2)} for _ in range(60)])
    for _ in range(20):
        time.sleep(chance.uniform(0, 0.12))
        d.kill()
        d.spawn()
    assert d.ready().ok("wait", all=True)["counts"] == {"succeeded": 60}


def test_a_job_over_its_memory_is_killed(d):
    job = start(d).run(hog(100, 600), memory=50 * MIB)
    assert (job["state"], job["out_of_memory"]) == ("failed", True) and "50M" in job["error"]
    forks = "import os, time; held = b'x' * (40 << 20); os.fork(); os.fork(); time.sleep(0.5)"
    job = d.run([sys.executable, "-Sc", forks], memory=100 * MIB)
    assert job["state"] == "succeeded" and job["peak_memory"] >= 40 * MIB


def test_auto_memory_doubles_and_then_remembers(d):
    script = f"echo $TPOOL_MEMORY; [ $TPOOL_MEMORY -gt {100 * MIB} ] || exec \"$@\""
    job = d.start("[machine]\ncpus = 16\nmemory = 512M").run(["sh", "-c", script, "sh", *hog(80, 600)], memory="auto")
    assert (job["state"], job["attempts"][0]["out_of_memory"]) == ("succeeded", True)
    assert int(d.output(1, attempt=1)) == 32 * MIB
    d.stop()
    again = d.start().run(job["argv"], memory="auto")
    assert again["attempt"] == 1 and int(d.output(2)) > 128 * MIB


def test_a_handler_holds_its_resources_until_they_are_wanted(d):
    start(d, "max = 4\n" + handler_pool(f"sh {ROOT}/examples/handler.sh", min=0, max=4, gpus=1))
    d.pipeline([{"op": "submit", "pool": "h", "payload": "/etc/passwd"}] * 20)
    assert d.ok("wait", all=True)["counts"] == {"succeeded": 20} and 1 <= used(d, "gpus") == d.pool("h")["workers"] <= 2
    assert d.run(["true"], gpus=2)["devices"] == ["0", "1"] and d.pool("h")["workers"] == 0
    assert d.run(pool="h", payload="/etc/passwd")["state"] == "succeeded"


def test_a_job_that_is_too_large_goes_to_the_launcher(d):
    start(d, "overflow = far\n[pool far]\nlauncher = env ASKED=$TPOOL_CPUS")
    job = d.run("echo $ASKED", cpus=64)
    assert (job["pool"], d.output(1)) == ("far", b"64\n")


def test_throttles(d):
    id = d.start("min_free_memory = 1000000G").submit(["true"])
    assert "min_free_memory" in d.show(id)["reason"] and "throttled" in d.tpool("status")[0]
    d.reload("max = 8\nstart_rate = 1/1h")
    assert d.wait(id)["state"] == "succeeded" and "start_rate" in d.show(d.submit(["true"]))["reason"]
    d.reload("start_rate = 50/s\nmax_load = 100000")
    d.pipeline([{"op": "submit", "argv": ["true"]}] * 5)
    assert d.ok("wait", all=True)["counts"] == {"succeeded": 7}


def test_jobs_that_wait_for_jobs_are_not_deadlocked_by_a_promise(d):
    gate = start(d, "max = 2\n[pool gpu]").gate()
    d.started(gate.shell, gpus=1, pool="gpu")
    wide = d.submit(["true"], gpus=2)
    parents = [d.submit("tpool run -p gpu --gpus 1 true", env=d.env) for _ in range(2)]
    until(lambda: len(d.jobs()) > 4 or d.show(wide)["reason"])
    gate.open()
    assert [d.wait(id)["state"] for id in (wide, *parents)] == ["succeeded"] * 3


def test_a_batch_at_its_limit_does_not_fill_the_queue(d):
    gate = start(d, "min = 8\nmax = 8\nqueue = 10").gate()
    d.tpool("map", "-j1", "--detach", "-c", f"{gate.shell}; :", input="x\n" * 500)
    assert d.run(["true"], cpus=1)["state"] == "succeeded"


@pytest.mark.parametrize("fields", [{}, {"cpus": 1}])
def test_queue_first_keeps_its_rules_for_jobs_with_resources(d, fields):
    gate = start(d, "policy = queue-first\nmin = 1\nmax = 4\nqueue = 2").gate()
    assert [d.ask("submit", argv=gate.argv, **fields)["ok"] for _ in range(7)] == [True] * 6 + [False]
    assert d.pool()["workers"] == 4


def test_handlers_give_their_gpus_up_though_their_pool_has_jobs(d):
    handler = f"sh {ROOT}/examples/handler.sh"
    start(d, handler_pool(handler, min=0, max=2, gpus=1, keep_alive="1h"))
    d.run(pool="h", payload=1)
    d.ok("pause", pool="h")
    d.pipeline([{"op": "submit", "pool": "h", "payload": 1}] * 5000)
    assert d.run(["true"], gpus=2)["state"] == "succeeded"
    d.ok("resume", pool="h")
    until(lambda: d.pool("h")["started"] > 10)
    d.run(["true"], gpus=2, priority=1)
    assert d.pool("h")["queued"] > 0
