"""The Python package's executor, beside others. Each is timed in a process of its own."""
import subprocess
import sys

from rig import daemon, race
from harness import ROOT

POOLS = {
    "ours": "import tpool; make = lambda: tpool.Executor(2)",
    "ProcessPoolExecutor": "import concurrent.futures; make = lambda: concurrent.futures.ProcessPoolExecutor(2)",
    "loky": "from joblib.externals import loky; make = lambda: loky.ProcessPoolExecutor(2)",
    "Dask (2,000 calls)": "import distributed; make = lambda: distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None).get_executor(pure=False)",
}
WARM = "pool = make(); list(pool.map(time.sleep, [0.2] * 2))"


def seconds(pool, setup, work):
    script = f"import time; {POOLS[pool]}; {setup}; start = time.perf_counter(); {work}; print(time.perf_counter() - start)"
    with daemon("max = 2") as d:
        return float(subprocess.check_output([sys.executable, "-c", script], env={**d.env, "PYTHONPATH": ROOT / "src/python"}, stderr=subprocess.DEVNULL))


def calls(pool, count):
    return seconds(pool, WARM, f"list(pool.map(abs, range({count})))") / count


def executors():
    race("20,000 empty calls, 2 workers", lambda: calls("ours", 20000),
         {"ProcessPoolExecutor": (lambda: calls("ProcessPoolExecutor", 20000), 1.2), "Dask (2,000 calls)": (lambda: calls("Dask (2,000 calls)", 2000), 0.3)})
    for title, setup, work in [("The first result of a new executor", "pass", "make().submit(abs, 1).result()"),
                               ("A 100 MB array there and back", f"import numpy; {WARM}; list(pool.map(numpy.ones, [1] * 20)); array = numpy.ones(12_500_000)",
                                "pool.submit(numpy.asarray, array).result()")]:
        race(title, lambda: seconds("ours", setup, work), {"loky": (lambda: seconds("loky", setup, work), 1.5)})
