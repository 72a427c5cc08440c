"""policy = adaptive on real processes, beside the best fixed width and the doubling policy."""
import asyncio
import contextlib
import multiprocessing
import os
import pathlib
import random
import sys
import time

from rig import daemon, running, scratch, verdict
from harness import until

CORES = len(os.sched_getaffinity(0))
# Widths are tried, and `doubling` is run, for so many seconds each; their rate is then scaled up.
TRIAL = float(os.environ.get("BENCH_TRIAL", 4))


def compute(seconds):
    """It takes so much CPU time, however long it waits for a core."""
    return ["perl", "-e", f"do {{ $n++ for 1..20000 }} until (times)[0] >= {seconds}"]


def serve(path, limit_at, power, call):
    """Calls share the server. Past its limit each slows by the excess to this power: 1 levels off, 2 thrashes."""
    callers = served = 0

    async def answer(_, writer):
        nonlocal callers, served
        callers, left = callers + 1, call
        while left > 1e-3:
            speed, start = min(limit_at(served) / callers, 1) ** power, time.monotonic()
            await asyncio.sleep(min(left / speed, 0.05))
            left -= (time.monotonic() - start) * speed
        callers, served = callers - 1, served + 1
        writer.close()

    async def main():
        await (await asyncio.start_unix_server(answer, path, backlog=1024)).serve_forever()
    asyncio.run(main())


@contextlib.contextmanager
def server(limit_at, power, call=0.2):
    with scratch() as home:
        process = multiprocessing.Process(target=serve, args=(f"{home}/server", limit_at, power, call))
        process.start()
        try:
            until(pathlib.Path(f"{home}/server").exists)
            yield lambda: ["socat", "-u", f"UNIX-CONNECT:{home}/server", "-"]
        finally:
            process.kill()


@contextlib.contextmanager
def plain(argv_of, hogs=0):
    with contextlib.ExitStack() as stack:
        for _ in range(hogs):
            stack.enter_context(running("sh", "-c", "while :; do :; done", start_new_session=True))
        chance = random.Random(1)
        yield lambda: argv_of(chance)


def mixed(chance):
    seconds = 0.2 * 10 ** (chance.random() - 0.5)
    return compute(seconds) if chance.random() < 0.2 else ["sleep", f"{seconds:.3f}"]


def run(work, count, pools, patience=600):
    """Seconds for all the jobs, and mean busy workers. Past the patience, the time is worked out from the rate."""
    with work() as argv, daemon(pools, on_stop="cancel") as d:
        d.ok("pause")
        d.pipeline([{"op": "submit", "argv": argv()} for _ in range(count)])
        start, samples = time.perf_counter(), []
        d.ok("resume")
        while not samples or (samples[-1][1]["finished"] < count and samples[-1][0] < patience):
            time.sleep(0.05)
            samples.append((time.perf_counter() - start, d.pool()))
        d.ok("pause")
        assert not d.jobs(state="failed")
    (early, then), (seconds, now) = samples[len(samples) // 4], samples[-1]
    if now["finished"] < count:
        seconds = count * (seconds - early) / max(now["finished"] - then["finished"], 1e-9)
    return seconds, sum(pool["busy"] for _, pool in samples) / len(samples)


def row(title, work, count, widths, time_max, busy_max=None, trial=TRIAL):
    print(f"\n{title}")
    tried = {width: run(work, count, f"min = {width}\nmax = {width}", trial)[0] for width in widths if len(widths) > 1}
    width = min(tried, key=tried.get, default=widths[0])
    best = run(work, count, f"min = {width}\nmax = {width}")[0]
    seconds, busy = run(work, count, "policy = adaptive\nmin = 1\nmax = 256")
    others = [run(work, count, pools, patience)[0] / best for pools, patience in (("", min(trial, 60)), ("max = 256", 1.3 * best))]
    print(f"  best fixed width {width}: {best:.1f} s. doubling takes", *(f"{ratio:.3g} times that {where}" if ratio < 1000 else f"too long to tell {where}"
          for ratio, where in zip(others, ("at its defaults, and", "at max = 256"))))
    verdict("time, over the best fixed width's", seconds / best, time_max)
    as_good = min((w for w in tried if tried[w] <= 1.05 * tried[width]), default=width)
    verdict("mean busy workers", busy, busy_max or 2 * as_good)


def memory():
    print("\nJobs that each take 100 MiB, in a cgroup with room for eight")
    own = dict(line.split(":", 2)[1:] for line in pathlib.Path("/proc/self/cgroup").read_text().splitlines())
    parent, limit = (f"memory{own['memory']}", "memory.limit_in_bytes") if "memory" in own else ("", "memory.max")
    cgroup = pathlib.Path(f"/sys/fs/cgroup/{parent}/tpoold-bench-{os.getpid()}")
    try:
        cgroup.mkdir()
    except OSError as error:
        return print(f"  it is left out: {error}")
    try:
        (cgroup / limit).write_text("900M")
        with daemon("policy = adaptive\nmin = 1\nmax = 256") as d:
            (cgroup / "cgroup.procs").write_text(str(d.process.pid))
            d.pipeline([{"op": "submit", "argv": [sys.executable, "-Sc", "import time; held = b'x' * (100 << 20); time.sleep(1)"]}] * 180)
            time.sleep(10)
            print(f"  {d.pool()['busy']} busy, limited by {d.pool()['limited_by']}")
            verdict("jobs killed", 180 - d.ok("wait", all=True)["counts"].get("succeeded", 0), 0)
    finally:
        until(lambda: not (cgroup / "cgroup.procs").read_text())
        cgroup.rmdir()


def sleepers(hogs):
    return lambda: plain(lambda _: ["sleep", "0.3"], hogs)


ROWS = {
    "compute": lambda: row("Jobs that compute", lambda: plain(lambda _: compute(0.2)), 145 * CORES, [CORES, CORES + 1, 2 * CORES], 1.1, 2 * CORES),
    "sleep": lambda: row("Jobs that sleep 0.3 s", sleepers(0), 24000, [128, 256], 1.15, 256),
    "long": lambda: row("Jobs that sleep 20 s", lambda: plain(lambda _: ["sleep", "20"]), 256, [256], 1.25, 256, trial=21),
    "mixed": lambda: row("A fifth computing, and run times spread tenfold", lambda: plain(mixed), 550 * CORES, [n * CORES for n in (4, 6, 8, 16)], 1.15, trial=3 * TRIAL),
    "thrash-6": lambda: row("A server that thrashes past 6 callers", lambda: server(lambda _: 6, 2), 880, [5, 6, 7], 1.15),
    "thrash-40": lambda: row("A server that thrashes past 40 callers", lambda: server(lambda _: 40, 2), 5600, [36, 41, 46], 1.15),
    "level": lambda: row("A server that levels off at 10 callers", lambda: server(lambda _: 10, 1), 1500, [10, 12, 20], 1.15, 20),
    "moving": lambda: row("The server's limit moves from 30 to 5 and back", lambda: server(lambda served: 5 if 1500 <= served < 1750 else 30, 2), 3250, [10, 15, 30], 1.3, 60, trial=600),
    "crowded": lambda: row("Jobs that sleep, while other programs fill the cores", sleepers(CORES), 22000, [128, 256], 1.25, 256),
    "memory": memory,
}
