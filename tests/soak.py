"""Usage: soak.py MINUTES. Mixed clients, handlers, reloads, cancels and kills against one daemon.

The daemon is killed often in the first third. Then one daemon lives on, and what it uses in the
last third must be level with the second. Every job is accounted for.
"""
import collections
import concurrent.futures
import itertools
import os
import pathlib
import random
import statistics
import subprocess
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).parent / "system"))
from harness import ROOT, Daemon, handler_pool, until  # noqa: E402

THIRD = float(sys.argv[1]) * 20
START = time.monotonic()


def third():
    return int((time.monotonic() - START) / THIRD)


def configure(d, chance):
    handler = f"python3 {ROOT}/examples/handler.py"
    pools = f"max = {chance.randint(2, 12)}\ntrim_interval = 200ms\npolicy = {chance.choice(['doubling', 'adaptive'])}\n"
    # Every job has a key, so its record outlasts max_finished.
    return d.configure(pools + handler_pool(handler, max=chance.randint(2, 4), max_jobs_per_worker=200),
                       max_finished=2000, keep_finished="1m", tick="100ms")


def insist(d, op, **fields):
    def attempt():
        try:
            return d.ok(op, **fields)
        except OSError:
            return None
    return until(attempt, op)


def client(d, seed):
    """Gives the state in which each of its jobs ended, by id."""
    chance, states = random.Random(seed), {}
    kinds = [("succeeded", {"command": "head -c 20000 /dev/urandom", "env": {"SEED": str(seed)}}),
             ("succeeded", {"pool": "h", "payload": {"numbers": [1, 2, 3]}}),
             ("succeeded", {"argv": ["sleep", "0.01"], "cpus": 1, "memory": "auto", "labels": [str(seed)]}),
             ("succeeded", {"argv": ["seq", "1000"], "tty": True}),
             ("failed", {"argv": ["false"], "retries": 1, "retry_delay": 0.01}),
             ("timed_out", {"argv": ["sleep", "100"], "timeout": 0.02}),
             ("cancelled", {"command": "sleep 100 & wait"})]
    for number in itertools.takewhile(lambda _: third() < 3, itertools.count()):
        state, job = chance.choice(kinds)
        id = insist(d, "submit", key=f"{seed}-{number}", **job)["id"]
        if state == "cancelled":
            time.sleep(chance.uniform(0, 0.02))
            insist(d, "cancel", ids=[id])
        record = insist(d, "wait", ids=[id])["jobs"][0]
        assert record["state"] == state and id not in states, record
        states[id] = state
        insist(d, "log", id=id)
        time.sleep(chance.uniform(0, 0.05))
    return states


def usage(d):
    proc = pathlib.Path(f"/proc/{d.process.pid}")
    disk = subprocess.run(["du", "-sk", d.state], capture_output=True).stdout
    return {"memory, KiB": int((proc / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") // 1024,
            "descriptors": len(os.listdir(proc / "fd")), "threads": len(os.listdir(proc / "task")),
            "disk, KiB": int(disk.split()[0])}


def soak(d):
    chance, samples, upsets = random.Random(0), collections.defaultdict(list), collections.Counter()
    configure(d, chance).start()
    with concurrent.futures.ThreadPoolExecutor(6) as threads:
        clients = [threads.submit(client, d, seed) for seed in range(6)]
        while (now := third()) < 3:
            time.sleep(chance.uniform(0.2, 1))
            samples[now].append(usage(d))
            upset = "kills" if now == 0 and chance.random() < 0.5 else "reloads"
            upsets[upset] += 1
            if upset == "kills":
                d.kill()
                d.start()
            else:
                configure(d, chance).ok("reload")
        results = [future.result() for future in clients]

    states = {id: state for result in results for id, state in result.items()}
    print(len(states), "jobs", dict(collections.Counter(states.values())), dict(upsets))
    assert len(states) == sum(map(len, results)), "two submissions got one id"
    assert not d.jobs(state=["waiting", "queued", "running"]), "a job is left over"
    assert all(states.get(job["id"]) == job["state"] for job in d.jobs()), "the store has another story"
    for name in samples[1][0]:
        middle, last = (statistics.mean(sample[name] for sample in samples[n]) for n in (1, 2))
        print(f"{name:12} {middle:8.0f} in the second third, {last:8.0f} in the last")
        assert last <= middle * 1.15, f"{name} grew"


with tempfile.TemporaryDirectory(prefix="tpoold-soak-") as directory:
    daemon = Daemon(directory)
    try:
        soak(daemon)
    finally:
        daemon.close()
