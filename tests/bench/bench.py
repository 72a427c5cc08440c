"""Usage: bench.py [NAME...]. Runs tpoold beside its peers, in turn, and prints ratios."""
import json
import os
import pathlib
import random
import sqlite3
import statistics
import sys
import time

import adaptive
import builders
import executors
import peers
import pipelines
import scale
from confine import confined
from output import own_file
from peers import ENV
from rig import (BUILD, OK, ROUNDS, SLOW_SYNC, SUBMIT, daemon, kibibytes, latencies, load, probed, race, report_latency,
                 scratch, succeeded, timed, verdict)
from harness import handler_pool, until


def shell(script, count, pools, **keys):
    with daemon(pools, **keys) as d:
        with probed(d):
            seconds = timed(script, {**ENV, "TPOOL_SOCKET": str(d.socket)})
        succeeded(d, count)
    return seconds / count


def followed(pools, count, request, env=None):
    with daemon(pools, env) as d:
        d.run(**request)
        with probed(d):
            seconds = load(d.socket, 1, 512, count, json.dumps({"op": "submit", "follow": True, "follow_brief": True, **request}) + "\n", '"succeeded"')
        succeeded(d, count + 1)
    return seconds


def pipelined():
    race("10,000 pipelined `true` jobs, width 2", lambda: followed("max = 2", 10000, {"argv": ["true"]}),
         {"xargs": (lambda: peers.xargs(10000, 2), 1.25)})
    with daemon() as d:
        verdict("an idle daemon's resident memory", kibibytes(d.process.pid, "VmRSS") / 1024, 8, "MiB")


def batch():
    for width in (2, 16):
        race(f"10,000 `true` jobs through tpool map, width {width}",
             lambda: shell("seq 10000 | tpool map true", 10000, f"max = {width}"),
             {"xargs": (lambda: peers.xargs(10000, width), {2: 1, 16: 0.9}[width]),
              "parallel (500 jobs)": (lambda: peers.parallel(500, width), 1),
              "tsp (500 jobs)": (lambda: peers.tsp(500, width, then="tsp -w"), 1),
              "pueue (10 jobs)": (lambda: peers.pueue(10, width, then="pueue wait"), 1)})


def second_user():
    if os.geteuid() != 0:
        return print("\nThe row for a second user needs root, and is left out")
    as_user = "setpriv --reuid=50000 --regid=0 --clear-groups"

    def ours():
        with daemon("max = 2", socket_group=0) as d:
            timed(f"chmod 755 {d.dir}; cp {BUILD}/tpool {BUILD}/tpool-view {d.dir}", ENV)
            seconds = timed(f"cd /; seq 10000 | {as_user} {d.dir}/tpool map true", {"PATH": "/usr/bin:/bin", "TPOOL_SOCKET": str(d.socket)})
            assert d.pool()["finished"] == 10000
        return seconds / 10000
    race("10,000 `true` jobs through tpool map, as a second user, width 2", ours,
         {"xargs": (lambda: timed(f"seq 10000 | {as_user} xargs -n1 -P2 true", {"PATH": "/usr/bin:/bin"}) / 10000, 1.05)})


def budget():
    race("10,000 `true` jobs with --cpus 1, width 2", lambda: shell("seq 10000 | tpool map --cpus 1 true", 10000, "max = 2"),
         {"the same without": (lambda: shell("seq 10000 | tpool map true", 10000, "max = 2"), 1.1)})
    print("\n1,000,000 queued jobs of mixed sizes and 20 users, beside 100,000")
    if os.geteuid() != 0:
        return print("  it needs root, and is left out")
    few, many = queue_mixed(100_000), queue_mixed(1_000_000)
    for work, cost, base in zip(("submitting", "running"), many, few):
        verdict(f"cost of {work}, over that at 100,000", cost / base, 1.3)
    report_latency()


def queue_mixed(count):
    """Seconds to submit a job, and to run one."""
    with daemon("max = 4\n[machine]\ncpus = 4\nmemory = 8G", socket_group=0) as d, probed(d):
        d.dir.chmod(0o755)
        d.ok("pause")
        chance, submitting = random.Random(1), 0
        for share in range(200):
            request = {"op": "submit", "argv": ["true"], "cpus": chance.randint(1, 4), "memory": chance.randint(1, 6) << 30}
            submitting += load(d.socket, 1, 512, count // 200, json.dumps(request) + "\n", OK, user=50000 + share % 20) / 200
        d.ok("resume")
        time.sleep(5)
        return submitting, 5 / d.pool()["finished"]


def beside(title, ours, peer, theirs, target, home):
    def run():
        with daemon("max = 2") as d:
            return timed(f"cd {home}; {ours}", {**ENV, "TPOOL_SOCKET": str(d.socket)})
    race(title, run, {peer: (lambda: timed(f"cd {home}; {theirs}", {**ENV, "HOME": home}), target)})


def grouped():
    with scratch() as home:
        for number in range(100_000):
            pathlib.Path(f"{home}/file-{number}").write_text(f"{number}\n" * 100)
        timed(f"cd {home}; ls > list; seq 70000000 | head -c 500000000 > big; sync", ENV)
        beside("sha256sum of 100,000 small files, with -X", "tpool map -X sha256sum < list", "xargs", "xargs -P2 sha256sum < list", 1.5, home)
        beside("500 MB through --pipe gzip", "tpool map --pipe -k gzip < big", "parallel", "parallel --will-cite --pipe -k -j2 gzip < big", 1.2, home)


def calls():
    loop = "for i in $(seq 1000); do tpool {} true; done"
    race("1,000 `tpool submit` calls, sync = normal", lambda: shell(loop.format("submit"), 1000, "max = 2", sync="normal"),
         {"tsp": (lambda: peers.tsp(1000, 2), 1.1), "pueue (20 calls)": (lambda: peers.pueue(20, 16), 1 / 3)})
    race("`tpool run true`, sync = normal", lambda: shell(loop.format("run"), 1000, "max = 2", sync="normal"),
         {"tsp -f": (lambda: peers.tsp(1000, 2, "tsp -nf true"), 1.1)})


def submissions(clients, depth, count, env=None):
    with daemon(env=env) as d:
        d.ok("pause")
        with probed(d):
            seconds = load(d.socket, clients, depth, count, SUBMIT, OK)
        assert d.pool()["queued"] == count
    return seconds


def slow_disk():
    race("10,000 `true` jobs through tpool map, with syncs of 5 ms", lambda: shell("seq 10000 | tpool map true", 10000, "max = 2", env=SLOW_SYNC),
         {"the same as usual": (lambda: shell("seq 10000 | tpool map true", 10000, "max = 2"), 1.1)})
    for clients, count, target in ((1, 200, 1.3), (16, 3000, 1 / 3)):
        race(f"Durable submissions: {clients} client(s), with syncs of 5 ms", lambda: submissions(clients, 1, count, SLOW_SYNC),
             {"beanstalkd": (lambda: peers.beanstalkd(clients, 1, 200, SLOW_SYNC), target)})
    race("Echo jobs through a C handler, with syncs of 5 ms",
         lambda: followed(handler_pool(BUILD / "tests/echo-handler", max=2), 10000, {"pool": "h", "payload": 1}, SLOW_SYNC),
         {"gearmand, SQLite": (lambda: peers.gearmand(50, 2, 512, True, SLOW_SYNC), 0.1)})


def output():
    with daemon(max_total_output="2G") as d:
        timed(f"head -c 1G /dev/urandom > {d.dir}/file; sync", ENV)

        def through(command):
            return lambda: timed(f"{command} | cat", d.env)

        def fresh_run():
            d.ok("clean", all=True)
            os.sync()
            return through(f"tpool submit --follow cat {d.dir}/file")()
        race("1 GiB of output through tpool submit --follow, into a pipe", fresh_run, {"cat": (through(f"cat {d.dir}/file"), 3)})
        race("The same through tpool log", through("tpool log"), {"cat": (through(f"cat {d.dir}/file"), 1.5)})


def listing():
    with daemon() as d:
        d.ok("pause")
        load(d.socket, 1, 512, 300_000, SUBMIT, OK)
        race("tpool list --json of 300,000 jobs", lambda: timed("tpool list --json", d.env),
             {"sqlite3 -json": (lambda: timed(f"sqlite3 -readonly -json {d.state}/tpoold.db 'SELECT * FROM jobs'", ENV), 3)})


def durable():
    # beanstalkd syncs each job at any depth, and stalls on a deep pipeline.
    for clients, depth, count, rate in ((1, 1, 5000, 1 / 1.3), (16, 1, 30000, 3), (256, 1, 60000, 5), (1, 512, 60000, 5)):
        race(f"Durable submissions: {clients} client(s), {depth} at a time", lambda: submissions(clients, depth, count),
             {"beanstalkd": (lambda: peers.beanstalkd(clients, min(depth, 64), 5000), 1 / rate)})


def handlers():
    race("Echo jobs through a C handler, 2 workers",
         lambda: followed(handler_pool(BUILD / "tests/echo-handler", max=2), 30000, {"pool": "h", "payload": 1}),
         {"gearmand, SQLite": (lambda: peers.gearmand(1000, 2, 512, True), 0.1),
          "gearmand, no persistence": (lambda: peers.gearmand(30000, 2, 512, False), 1.3)})
    job = f"/usr/bin/python3 {pathlib.Path(__file__).with_name('imports.py')}"
    race("A Python job with real imports, warm", lambda: followed(handler_pool(job, max=2), 5000, {"pool": "h", "payload": 1}),
         {"the same as a command": (lambda: followed("max = 2", 30, {"argv": job.split(), "stdin": '{"id":1,"payload":1}'}), 1 / 50)})


def queue_up(count):
    """Seconds to submit a job, bytes for each, seconds to list and to restart, and seconds to run a job."""
    with daemon("max = 2") as d:
        d.ok("pause")
        before = kibibytes(d.process.pid, "VmRSS")
        with probed(d):
            submitting = load(d.socket, 1, 512, count, SUBMIT, OK)
        size = (kibibytes(d.process.pid, "VmRSS") - before) * 1024 / count
        listing = timed("tpool list 2>&1", d.env)
        d.kill()
        start = time.perf_counter()
        assert d.start().pool()["queued"] == count
        restart = time.perf_counter() - start
        d.ok("resume")
        with probed(d):
            start = time.perf_counter()
            d.wait(4000)
            running = (time.perf_counter() - start) / 4000
    return {"submitting": submitting, "size": size, "listing": listing, "restart": restart, "running": running}


def backlog():
    print("\n1,000,000 queued jobs, beside 100,000")
    rounds = [(queue_up(100_000), queue_up(1_000_000)) for _ in range(ROUNDS)]
    few, many = ({name: statistics.median(run[name] for run in runs) for name in runs[0]} for runs in zip(*rounds))
    for work in ("submitting", "running"):
        verdict(f"cost of {work}, over that at 100,000", many[work] / few[work], 1.2)
    verdict("memory for each", many["size"], 300, "bytes")
    verdict("restart after kill -9", many["restart"], 2, "s")
    verdict("tpool list", many["listing"], 0.1, "s")
    report_latency()


def graph(count, parents):
    """Seconds for each step in the life of a graph whose root fails, and another client's longest wait."""
    with daemon("max = 1", max_finished=10**7) as d:
        d.submit(["false"], hold=True)
        jobs = [{"op": "submit", "argv": ["true"], "after": list(range(max(1, n - parents + 1), n + 1))} for n in range(1, count)]
        seconds = {}

        def step(name, *actions):
            start = time.perf_counter()
            with probed(d, {"op": "submit", "argv": ["true"], "hold": True} if name != "submit" else {"op": "status"}):
                for action in actions:
                    action()
            seconds[name] = time.perf_counter() - start

        step("submit", lambda: d.pipeline(jobs))
        latencies.clear()
        step("fail the root", lambda: d.ok("release", ids=[1]), lambda: d.wait(count))
        step("retry all", lambda: d.ok("retry", all=True), lambda: d.wait(count))
        step("clean", lambda: d.ok("clean", all=True))
    return seconds, max(latencies, default=0)


def graphs():
    for title, count, parents in (("A chain of 100,000 jobs", 100_000, 1), ("A graph of 1,800,000 edges", 18_000, 100)):
        print(f"\n{title}, beside a tenth of it")
        (tenth, _), (whole, longest) = graph(count // 10, parents), graph(count, parents)
        for name in whole:
            verdict(f"{name} ({whole[name]:.1f} s), over a tenth", whole[name] / tenth[name], 13)
        verdict("another client's longest submission", longest * 1e3, 100, "ms")
        latencies.clear()


def workers():
    print("\n1,000 workers running sleep")
    with daemon("max = 1000") as d:
        with probed(d):
            load(d.socket, 1, 512, 1000, '{"op":"submit","argv":["sleep","600"]}\n', OK)

            def children():
                return " ".join(path.read_text() for path in pathlib.Path(f"/proc/{d.process.pid}/task").glob("*/children")).split()
            time.sleep(3)
        until(lambda: len(children()) == 1000)
        total = sum(kibibytes(pid, "Pss", "smaps_rollup") for pid in [d.process.pid, *children()])
        verdict("PSS of a thread and its runner", total / 1000, 400, "KiB")
        report_latency()


def streaming():
    print("\ntpool map's memory")
    peaks = []
    for count in (1000, 1_000_000):
        with daemon(handler_pool(BUILD / "tests/echo-handler", max=2)) as d:
            timed(f"seq {count} | /usr/bin/time -o {d.dir}/peak -f %M tpool map -p h", d.env)
            peaks.append(int((d.dir / "peak").read_text()))
    verdict("for a million lines, over a thousand", peaks[1] / peaks[0], 1.1)


def bursts(width, argv_of):
    """Runs the same bursts every time, and gives what tune says after."""
    chance = random.Random(1)
    with daemon(f"max = {width}") as d:
        for _ in range(4):
            start = time.perf_counter()
            d.pipeline([{"op": "submit", "argv": argv_of(chance.uniform(0.5, 1.5))} for _ in range(chance.randint(20, 36))])
            time.sleep(start + 1.6 - time.perf_counter())
        d.ok("wait", all=True)
        return {other: json.loads(d.tpool("tune", "--json", "--try", f"max={other}")[0]) for other in (2, 8)}


def tune():
    print("\ntpool tune: error in the predicted mean wait")
    kinds = {"sleeping": lambda size: ["sleep", f"{size * 0.08:.3f}"],
             "CPU-bound": lambda size: ["sh", "-c", f"i=0; while [ $i -lt {size * 50000:.0f} ]; do i=$((i+1)); done"]}
    for kind, argv_of in kinds.items():
        runs = {width: bursts(width, argv_of) for width in (2, 8)}
        for recorded, other in ((2, 8), (8, 2)):
            predicted, real = runs[recorded][other]["tried"]["mean_wait"], runs[other][other]["observed"]["mean_wait"]
            verdict(f"{kind}, from max {recorded} to {other}", abs(predicted / real - 1) * 100, 15, "%")

    with daemon() as d:
        d.stop()
        chance, start = random.Random(1), time.time() - 6.9 * 86400
        arrivals = sorted(start + chance.randrange(2000) * 295 + chance.random() * 20 for _ in range(100_000))
        db = sqlite3.connect(d.state / "tpoold.db")
        db.executemany("INSERT INTO jobs (uid, gid, state, input_size, pool, submitted_at, queued_at, started_at,"
                       " finished_at, cpu_user) VALUES (0, 0, 3, 0, 'default', ?1, ?1, ?1, ?1 + ?2, 0.1)",
                       [(at, chance.expovariate(0.1)) for at in arrivals])
        db.commit()
        db.close()
        d.start()
        for options in ("", "--wait 5s"):
            verdict(f"a made-up week of 100,000 jobs {options}", timed(f"tpool tune {options}", d.env), 2, "s")


def describe_machine():
    with scratch() as directory, open(f"{directory}/file", "wb", buffering=0) as file:
        times = []
        for _ in range(300):
            start = time.perf_counter()
            os.pwrite(file.fileno(), bytes(4096), 0)
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - start)
    print(f"{os.cpu_count()} CPUs; one sync takes {statistics.median(times) * 1e6:.0f} us.\n{peers.PROMISES}")


if __name__ == "__main__":
    describe_machine()
    benchmarks = {f.__name__: f for f in (pipelined, batch, second_user, budget, grouped, calls, durable, handlers, slow_disk, output, own_file, confined, builders.builders, executors.executors, listing, backlog, graphs, workers, streaming, tune, pipelines.after_each, pipelines.resuming, pipelines.batch_cost, pipelines.serial_parts, *scale.ROWS)}
    benchmarks.update({f"adaptive-{name}": row for name, row in adaptive.ROWS.items()})
    for wanted in sys.argv[1:] or benchmarks:
        for name in [name for name in benchmarks if wanted in (name, name.split("-")[0])] or sys.exit(f"choose from: {' '.join(benchmarks)}"):
            benchmarks[name]()
