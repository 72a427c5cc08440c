"""Eight callers who each build this project, on a machine with memory for three."""
import subprocess
import time

from rig import daemon, scratch, verdict
from harness import ROOT

CALLERS = 8


def build_all(d, options):
    with scratch() as directory:
        for caller in range(CALLERS):
            subprocess.run(["meson", "setup", "-Dbuildtype=plain", f"{directory}/{caller}", ROOT], env=d.env, check=True, stdout=subprocess.DEVNULL)
        start = time.perf_counter()
        callers = [d.popen("run", *options, "ninja", "-j2", "-C", f"{directory}/{caller}", stdout=subprocess.DEVNULL) for caller in range(CALLERS)]
        killed = sum(caller.wait() != 0 for caller in callers)
        return time.perf_counter() - start, killed


def most_at_once(jobs):
    return max(sum(other["started_at"] <= job["started_at"] < other["finished_at"] for other in jobs) for job in jobs)


def builders():
    """The budget has CPUs for all eight, so that memory alone holds them back."""
    print(f"\n{CALLERS} callers who each build this project with tpool run --cpus 2 --memory auto")
    times = {}
    for width in 1, 2, 3:
        with daemon(f"max = {width}") as d:
            times[width] = build_all(d, [])[0]
            peak = max(job["peak_memory"] for job in d.jobs())
        print(f"  {f'{width} at a time':42} {times[width]:9.3g} s")
    with daemon(f"max = {CALLERS}\n[machine]\ncpus = {2 * CALLERS}\nmemory = {int(3.5 * (peak + (128 << 20)))}") as d:
        seconds, killed = build_all(d, ["--cpus", 2, "--memory", "auto"])
        verdict("killed", killed, 0)
        verdict("most at once", most_at_once(d.jobs()), 3)
        verdict("over the best fixed width", seconds / min(times.values()), 1.1)
