"""The Python package, beside what it imitates."""
import os
import re
import signal
import subprocess
import sys

import pytest

from harness import ME, ROOT, SANITIZED, alive, handler_pool, until

MACHINE = "max = 8\n[machine]\ngpus = 0,1,2,3\ngpu_variable = CARDS\ncpus = 8"


@pytest.fixture
def python(d):
    """Starts a script that has the package. It is copied, so that other users can read it."""
    subprocess.run(["cp", "-r", ROOT / "src/python", d.dir / "lib"], check=True)
    d.env |= {"PYTHONPATH": str(d.dir / "lib"), "TMPDIR": str(d.dir), "PYTHONDONTWRITEBYTECODE": "1", "OPENBLAS_NUM_THREADS": "1"}
    started = []

    def start(script, *words, **options):
        path = d.dir / f"script{len(started)}.py"
        path.write_text(script)
        started.append(subprocess.Popen([sys.executable, path, *words], env=d.env, cwd=d.dir, text=True, stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def output(process):
    out, errors = process.communicate()
    assert process.returncode == 0, errors
    return out


EITHER = """import asyncio, concurrent.futures as cf, functools, os, sys, threading, time, tpool
import beside
Pool = tpool.Executor if sys.argv[1] == "ours" else cf.ProcessPoolExecutor
def square(n): return n * n
def attempt(action):
    try: print(repr(action()))
    except BaseException as error: print(type(error).__name__, error)
"""
PROGRAMS = {
    "map": """with Pool(2) as pool:
        print(list(pool.map(square, range(300))), list(pool.map(pow, range(20), range(20), chunksize=3)), pool.submit(beside.twice, n=4).result())""",
    "exceptions": """class Odd(Exception): pass
    def fail(n): raise Odd(n, "odd") if n else SystemExit(3)
    with Pool(2) as pool:
        error = pool.submit(fail, 1).exception()
        print(type(error) is Odd, error.args, "in fail" in str(error.__cause__))
        for call in (fail, 0), (int, "x"), (open, "/nowhere"), (square, threading.Lock()), (threading.Lock,):
            attempt(pool.submit(*call).result)
        attempt(lambda: list(pool.map(int, ["1", "x", "3"])))
        attempt(lambda: pool.map(int, [], chunksize=0))
    attempt(lambda: pool.submit(int))
    attempt(lambda: Pool(0))""",
    "state": """model, cache, count = None, {}, 0
    def load(weight):
        global model
        model = weight
        cache["loaded"] = True
    def score(n):
        global count
        count += 1
        return n * model, cache, count
    with Pool(1, initializer=load, initargs=[3]) as pool:
        print(list(pool.map(score, range(4))))""",
    "caches and classes": """cache, SCALE = {}, 1
    class Model:
        weights = None
        def scale(self): return SCALE
    def load(): Model.weights = 42
    def hit(n): return cache.setdefault("first", n), Model.weights
    @functools.lru_cache(None)
    def once(): return print("loading", flush=True)
    def inner(n):
        once(), once()
        with cf.ProcessPoolExecutor(1) as pool: return pool.submit(square, n).result()
    with Pool(1, initializer=load) as pool:
        print(list(pool.map(hit, range(3))), type(pool.submit(Model).result()) is Model, pool.submit(inner, 3).result())
    SCALE = 2
    print(Model().scale(), Model.weights)""",
    "waiting": """def block(name):
        while not os.path.exists(name): time.sleep(0.01)
    name = sys.argv[1] + "-go"
    with Pool(1) as pool:
        first, *rest = [pool.submit(block, name) for _ in range(12)]
        print(rest[-1].cancel(), rest[-1].cancelled(), cf.wait([first], timeout=0.1).done)
        attempt(lambda: first.result(timeout=0))
        pool.shutdown(wait=False, cancel_futures=True) if sys.argv[1] == "ours" else [each.cancel() for each in rest]
        open(name, "w").close()
        print(first.result(), rest[-2].cancelled())
    with Pool(2) as pool:
        print(sorted(each.result() for each in cf.as_completed([pool.submit(square, n) for n in range(9)])))""",
    "asyncio and threads": """async def gather(pool):
        return await asyncio.gather(*(asyncio.get_running_loop().run_in_executor(pool, square, n) for n in range(20)))
    with Pool(2) as pool, cf.ThreadPoolExecutor(4) as threads:
        print(asyncio.run(gather(pool)), list(threads.map(lambda n: pool.submit(square, n).result(), range(50))))""",
    "printing and context": """os.environ["SET_HERE"] = "yes"
    with Pool(1) as pool:
        pool.submit(print, "from a worker: é", flush=True).result()
        print(pool.submit(os.getcwd).result(), pool.submit(os.getenv, "SET_HERE").result())""",
    "large": """import numpy
    array = numpy.arange(5_000_000).reshape(1000, -1).T
    with Pool(1) as pool:
        print((pool.submit(numpy.negative, array).result() == -array).all(), len(pool.submit(bytes, 5_000_000).result()))""",
    "no shutdown": """Pool(1).submit(square, 3).add_done_callback(lambda future: print(future.result()))""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_does_the_same_as_on_pythons_own_executor(d, python, name):
    (d.start(tick="1s").dir / "beside.py").write_text("def twice(n): return 2 * n")
    script = f"{EITHER}if True:\n    {PROGRAMS[name]}"
    assert output(python(script, "ours")) == output(python(script, "theirs")) != ""
    assert not list(d.dir.glob("tpool-*"))
    until(lambda: not d.ok("status")["own_pools"])


def test_lambdas_and_calls_that_kill_their_workers(d, python):
    d.start(tick="1s")
    assert output(python("""import os, time, tpool
scale = 2
with tpool.Executor(1, timeout="20s", memory="200M") as pool, tpool.Executor(timeout=0.1) as hasty:
    calls = [pool.submit(os.abort), pool.submit(lambda: (b"x" * (400 << 20), time.sleep(100))), hasty.submit(time.sleep, 100)]
    print(*(call.exception() for call in calls), pool.submit(lambda n: n * scale, 4).result(), sep="\\n")
    scale = 3
    print(pool.submit(lambda n: n * scale, 4).result())
with tpool.Executor(1, timeout=2, initializer=time.sleep, initargs=[2.2]) as pool:
    pool.submit(int).result()
client = tpool.Client()
if os.fork() == 0:
    os._exit(len(client.submit("true").result()))
assert os.wait()[1] == 0
with tpool.Executor(retries=1, retry_delay=0) as pool:
    print(pool.submit(lambda: os.path.exists("tried") or open("tried", "w") and 1 / 0).result())
try:
    tpool.Executor(gpus=99)
except tpool.Refused as error:
    print(error.code)
""")).splitlines()[3:] == ["8", "12", "True", "too_large"]
    errors = " ".join(job["error"] or "" for job in d.jobs())
    assert all(cause in errors for cause in ("signal 6", "out of memory", "in time"))


def test_a_kill_of_the_daemon_loses_and_repeats_nothing(d, python):
    d.start(tick="1s")
    program = python("""import os, time, tpool
def note(n):
    os.write(os.open("ran", os.O_WRONLY | os.O_APPEND | os.O_CREAT), b"%d\\n" % n)
    print(n)
    time.sleep(0.005)
    return n
with tpool.Executor(2) as pool:
    assert list(pool.map(note, range(300))) == list(range(300))""")
    for count in (20, 120):
        until(lambda: len(d.jobs()) > count)
        d.kill()
        d.start()
    assert sorted(map(int, output(program).split())) == sorted(map(int, (d.dir / "ran").read_text().split())) == list(range(300))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_the_calls_of_a_program_that_dies_are_cancelled(d, python, number):
    d.start(MACHINE)
    program = python("import time, tpool\nwith tpool.Executor(gpus=2) as pool:\n    list(pool.map(time.sleep, [1000] * 50))")
    pids = until(lambda: len(pids := [job["pid"] for job in d.jobs(state="running") if job["pid"]]) == 2 and pids)
    program.send_signal(number)
    until(lambda: set(d.states()) == {"cancelled"} and not any(map(alive, pids)) and not list(d.dir.glob("tpool-*")))
    assert d.run(["true"], gpus=4)["state"] == "succeeded"


def test_an_executor_in_a_job_goes_on_in_a_drain_and_ends_with_the_job(d, python):
    gate = d.start(tick="1s").gate()
    (d.dir / "job.py").write_text(f"""import os, time, tpool
with tpool.Executor(2) as pool:
    os.system("{gate.shell}")
    print(sum(pool.map(abs, range(10))), flush=True)
    pool.submit(time.sleep, 1000).result()""")
    d.tpool("submit", sys.executable, "job.py")
    d.ok("drain")
    gate.open()
    until(lambda: d.output(1) == b"45\n" and d.states().count("running") == 2)
    d.ok("cancel", ids=[1])
    until(lambda: d.states().count("cancelled") == 2)


@pytest.mark.skipif(ME != 0, reason="needs a second user")
def test_two_users_executors_share_the_cards_and_keep_their_workers(d, python):
    script = """import os, sys, time, tpool
with tpool.Executor(gpus=1, initializer=lambda: print("loaded")) as pool:
    calls = [pool.submit(time.sleep, 0.05) for _ in range(5000)]
    sys.stdin.read()
    pool.shutdown(cancel_futures=True)"""

    def workers():
        return sorted(pool["workers"] for pool in d.ok("status")["own_pools"])

    d.start(MACHINE, socket_group=42000, tick="0.2s")
    first = python(script, user=42001, group=42000, extra_groups=[])
    until(lambda: workers() == [4])
    second = python(script, user=42002, group=42000, extra_groups=[])
    until(lambda: workers() == [2, 2] and sum(job["user"] == "42002" for job in d.jobs(state="succeeded")) > 60)
    assert output(first).count("loaded") == 4
    assert output(second).count("loaded") <= 4
    assert d.run(["true"], gpus=4)["state"] == "succeeded"


def test_scikit_learns_searches_give_what_they_do_on_loky(d, python):
    script = """import sys, joblib, numpy, tpool.joblib
from sklearn import datasets, model_selection, svm
x, y = datasets.load_iris(return_X_y=True)
search = model_selection.GridSearchCV(svm.SVC(), {"C": [0.1, 1, 10], "gamma": [0.1, 1]}, n_jobs=2, error_score="raise")
with joblib.parallel_backend(sys.argv[1]):
    print(search.fit(x, y).cv_results_["mean_test_score"], model_selection.cross_val_score(search, x, y, n_jobs=2))
    shared = numpy.memmap(sys.argv[1] + ".map", "i8", "w+", shape=3)
    joblib.Parallel(2)(joblib.delayed(numpy.put)(shared, n, n + 1) for n in range(3))
    print(shared)
    try:
        search.set_params(param_grid={"C": [-1]}).fit(x, y)
    except ValueError as error:
        print(type(error))"""
    d.start(tick="1s")
    ours = python(script, "tpool")
    until(lambda: ours.poll() is not None or d.jobs(state="succeeded"))
    d.kill()
    d.start()
    assert output(ours) == output(python(script, "loky"))


def test_each_of_joblibs_workers_has_its_card_and_its_threads(d, python):
    d.start(MACHINE, tick="1s")
    assert output(python("""import glob, os, time, joblib, tpool.joblib
def look(n):
    open(f"here{n}", "w").close()
    while len(glob.glob("here*")) < 3:
        time.sleep(0.01)
    return os.environ["CARDS"], os.environ["MKL_NUM_THREADS"]
with joblib.parallel_backend("tpool", n_jobs=3, gpus=1, cpus=2):
    print(sorted(joblib.Parallel(batch_size=1)(joblib.delayed(look)(n) for n in range(3))))""")) == "[('0', '2'), ('1', '2'), ('2', '2')]\n"


def test_the_client(d, python):
    (d.dir / "worker.py").write_text("import tpool\nprint('loading')\ndef work(n):\n    print('stray')\n    tpool.progress({'done': n})\n    return 6 // n\ntpool.serve(work)")
    gate = d.start(handler_pool(f"{sys.executable} {d.dir}/worker.py", ready="yes", env=f"PYTHONPATH={d.dir}/lib")).gate()
    program = python(f"""import concurrent.futures, tpool
client = tpool.Client()
slow, doomed = client.submit("echo a; {gate.shell}; echo b", key="k"), client.submit(["sleep", 1000])
good, bad = (client.submit(pool="h", payload=n) for n in (2, 0))
print(slow.id, good.result(), good.progress, bad.exception(), client.submit("exit 3").exception().record["exit_code"])
print(doomed.cancel(), doomed.cancelled(), len(concurrent.futures.wait([doomed]).done), flush=True)
print(slow.result())""")
    assert program.stdout.readline() == "1 3 {'done': 2} job 4 failed: ZeroDivisionError: integer division or modulo by zero 3\n"
    assert program.stdout.readline() == "True True 1\n"
    d.kill()
    d.start()
    gate.open()
    assert output(program) == "b'a\\nb\\n'\n" and d.output(3, "stderr") == b"stray\n"
    assert output(python("import tpool\nc = tpool.Client()\nprint(c.job(key='k').result(), c.job(3).result(), c.submit(pool='h', payload=1).result())")) == "b'a\\nb\\n' 3 6\n"
    assert "ZeroDivisionError" in d.tpool("list")[0] and "echo a" in d.tpool("show", "--key", "k")[0]
    d.tpool("show", "--key", "none", status=1)


def test_the_manuals_web_app_lives_through_a_good_deploy_and_a_broken_one(d, python):
    def deploy(code, status):
        (d.dir / "app.py").write_text(code)
        return d.tpool("restart", "web", status=status)[1]

    config, worker, request = re.findall(r"```\n(.*?)```", (ROOT / "man/tpool-recipes.7.scd").read_text().split("# FROM AN APPLICATION")[1], re.S)[:3]
    app = "import time\ntime.sleep(0.5)\ndef make_thumbnail(job):\n    return {}"
    (d.dir / "worker.py").write_text(worker)
    (d.dir / "app.py").write_text(app.format(1))
    d.start(config.replace("/srv/app", str(d.dir)).replace("www-data", str(ME)).replace("2s", "1m") + f"env = PYTHONPATH={d.dir}/lib PYTHONDONTWRITEBYTECODE=1")
    load = python(f"""import concurrent.futures, os, tpool
client, name = tpool.Client(), "cat.jpg"
def ask(_):
    seen = set()
    while not os.path.exists("enough"):
        seen.add({request.strip()})
    return seen
print(set().union(*concurrent.futures.ThreadPoolExecutor().map(ask, range(2))))""")
    until(lambda: d.pool("web")["finished"] > 10)
    deploy(app.format(22), 0)
    assert d.run(pool="web", payload=0)["result"] == 22
    assert "No module named 'typo'" in deploy("import typo", 1)
    assert d.run(pool="web", payload=0)["result"] == 22
    (d.dir / "enough").touch()
    assert output(load) == "{1, 22}\n"


def test_the_manuals_examples(d, python):
    d.start()
    *programs, handler = re.findall(r"```\n(.*?)```", (ROOT / "man/tpool-python.7.scd").read_text(), re.S)
    for program in programs:
        assert output(python(program)).strip() == re.search("# prints (.*)", program)[1].replace("\\\\", "\\")
    (d.dir / "double.py").write_text("print('loading', end='', flush=True)\n" + handler)
    assert d.tpool("map", "-k", "--handler", f"{sys.executable} double.py", input='4\n007\n[1]\n"a"\n')[0].split() == ["8", '"007007"', "[1,1]", '"aa"']


@pytest.mark.skipif(SANITIZED, reason="it runs nothing of the daemon")
def test_pip_installs_it(d):
    source = d.dir / "source"
    (source / "src").mkdir(parents=True)
    subprocess.run(f"cp pyproject.toml {source}; cp -r src/python {source}/src", shell=True, cwd=ROOT, check=True)
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--no-index", "--target", d.dir / "site", source], check=True)
    assert set(os.listdir(d.dir / "site/tpool")) >= {"py.typed", "joblib.py", "_executor.py"}
