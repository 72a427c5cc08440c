"""Steps of a pipeline take a time in proportion to their items, and little memory."""
import os
import pathlib
import statistics
import subprocess

from rig import BUILD, cpu_seconds, daemon, kibibytes, latencies, probed, race, succeeded, timed, verdict
from harness import stat_fields


def second_step(count):
    """Seconds, CPU seconds of tpool and the daemon together, and tpool's peak in MB."""
    with daemon() as d:
        def daemons_time():
            return sum(map(int, stat_fields(d.process.pid)[11:13])) / 100
        d.ok("pause")
        sweep = f"tpool sweep --detach --csv {d.dir}/samples.csv 2>/dev/null"
        timed(f"(echo sample; seq {count}) > {d.dir}/samples.csv; {sweep} --resume trim true", d.env)
        before = daemons_time()
        seconds = timed(f"/usr/bin/time -o {d.dir}/used -f '%U %S %M' {sweep} --resume align --after-each trim true", d.env)
        user, system, peak = map(float, (d.dir / "used").read_text().split())
        assert d.pool()["waiting"] == count
        figures = seconds, user + system + daemons_time() - before, peak * 1024 / 1e6
    print("  {:7} items: {:.2f} s, {:.2f} s of CPU, {:.1f} MB".format(count, *figures))
    return figures


def after_each():
    print("\n--after-each, with the pool paused")
    few, many = second_step(10_000), second_step(100_000)
    verdict("time for 100,000 items, over 10,000", many[0] / few[0], 13)
    verdict("tpool's memory", many[2], 100, "MB")


def probed_time(d, script):
    """Seconds for the script, and the longest that another client's submission waits meanwhile."""
    with probed(d, {"op": "submit", "argv": ["true"], "hold": True}):
        seconds = timed(script, d.env)
    longest = max(latencies, default=0)
    latencies.clear()
    return seconds, longest


def report_growth(title, few, many):
    print(f"  {title}: {few[0]:.2f} s and {many[0]:.2f} s")
    verdict("time for 100,000 items, over 10,000", many[0] / few[0], 13)
    verdict("another client's longest wait", many[1] * 1e3, 100, "ms")


def given_again(count):
    """Two steps that are kept; and the same after the first has been cancelled, and the second skipped."""
    with daemon() as d:
        d.ok("pause")
        sweep = f"tpool sweep --detach --csv {d.dir}/samples.csv 2>/dev/null"
        steps = f"{sweep} --resume trim true; {sweep} --resume align --after-each trim true"
        timed(f"(echo sample; seq {count}) > {d.dir}/samples.csv; {steps}", d.env)
        kept = probed_time(d, steps)
        d.ok("cancel", label="trim")
        d.ok("wait", label="align")
        return kept, probed_time(d, steps)


def second_array(count, dependency):
    with daemon() as d:
        d.ok("pause")
        sbatch = f"$(tpool slurm)/sbatch -a 1-{count} --wrap true"
        timed(sbatch, d.env)
        return *probed_time(d, f"{sbatch} {dependency}"), kibibytes(d.process.pid, "VmHWM")


def resuming():
    print("\nGiving two steps again, with the pool paused")
    for title, few, many in zip(("all kept", "all replaced"), given_again(10_000), given_again(100_000)):
        report_growth(title, few, many)
    print("\nAn array after an array")
    few, many = (second_array(count, "-d afterok:1") for count in (10_000, 100_000))
    report_growth("submitting", few, many)
    verdict("the daemon's memory, over that without", many[2] / second_array(100_000, "")[2], 1.1)


def batch_cost():
    def cost(build):
        with daemon("max = 2", build=build) as d:
            timed("seq 10000 | tpool map true", d.env)
            seconds = cpu_seconds(d.process.pid)
            succeeded(d, 10000)
        return seconds / 10000
    baseline = os.environ.get("BENCH_BASELINE")
    race("The daemon's CPU time for a job of tpool map", lambda: cost(BUILD),
         {"BENCH_BASELINE": (lambda: baseline and cost(pathlib.Path(baseline)), 0.8)})


def serial_parts():
    """What no number of cores can spread: each of the daemon's own threads, and tpool."""
    count, costs = 20000, {}

    def own_seconds(command, env):
        with subprocess.Popen(["seq", str(count)], stdout=subprocess.PIPE) as items, \
                subprocess.Popen(command, stdin=items.stdout, env=env) as process:
            assert os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT).si_status == 0
            return int(pathlib.Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9

    def busiest():
        with daemon("min = 16\nmax = 16") as d:
            parts = {"tpool": own_seconds(["tpool", "map", "true"], d.env)}
            for thread in pathlib.Path(f"/proc/{d.process.pid}/task").iterdir():
                parts[(thread / "comm").read_text().strip()] = int((thread / "schedstat").read_text().split()[0]) / 1e9
            succeeded(d, count)
        for name in ("tpool", "tpoold", "store-writer"):
            costs.setdefault(name, []).append(parts[name] / count * 1e6)
        return max(parts.values()) / count
    race("The CPU time of the busiest thread for a job of tpool map, width 16", busiest,
         {"xargs' own process": (lambda: own_seconds(["xargs", "-n1", "-P16", "true"], {"PATH": "/usr/bin"}) / count, 0.25)})
    print("  " + ", ".join(f"{name} {statistics.median(values):.1f} us" for name, values in costs.items()))
