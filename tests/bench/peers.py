"""The other programs, each at its best settings. Every function gives seconds for each job."""
import contextlib
import json
import os
import shutil
import socket
import subprocess
import time

from rig import BUILD, load, running, scratch, timed
from harness import until

ENV = {"PATH": f"{BUILD}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin:{os.environ['PATH']}"}

PROMISES = """After kill -9 of the program that holds the queue:
  tpoold          keeps the queue, and the running jobs with their results
  xargs, parallel lose what has not started (parallel can resume from a --joblog, not used here)
  task-spooler    loses the queue
  pueue           keeps the queue, and records running jobs as killed
  beanstalkd      with -b and -f0 keeps the queue; running jobs is left to you
  gearmand        with SQLite keeps background jobs, which return no result; otherwise nothing"""


def xargs(count, width):
    return timed(f"seq {count} | xargs -n1 -P{width} true", ENV) / count


def parallel(count, width):
    with scratch() as home:
        return timed(f"seq {count} | parallel --will-cite -u -j{width} /bin/true", {**ENV, "HOME": home}) / count


@contextlib.contextmanager
def spooler(width, listed):
    with scratch() as home:
        env = {**ENV, "TS_SOCKET": f"{home}/socket", "TMPDIR": home, "TS_MAXFINISHED": str(listed + 1)}
        timed(f"tsp -S {width}", env)

        def states():
            return [line.split()[1] for line in subprocess.check_output(["tsp"], env=env, text=True).splitlines()[1:]]
        try:
            yield env
            until(lambda: states() == ["finished"] * listed)
        finally:
            timed("tsp -K", env)


def tsp(count, width, call="tsp -n true", then="true"):
    """A job in the foreground is not listed afterwards, but its exit status is the call's."""
    with spooler(width, 0 if "-nf" in call else count) as env:
        return timed(f"for i in $(seq {count}); do {call}; done; {then}", env) / count


def pueue(count, width, then="true"):
    if not shutil.which("pueued"):
        return None
    with scratch() as home:
        env = {**ENV, "HOME": home, "XDG_RUNTIME_DIR": home}
        with running("pueued", env=env):
            until(lambda: subprocess.run(["pueue", "parallel", str(width)], env=env, capture_output=True).returncode == 0)
            seconds = timed(f"for i in $(seq {count}); do pueue add true; done; {then}", env)
            timed("pueue wait", env)
            tasks = json.loads(subprocess.check_output(["pueue", "status", "--json"], env=env))["tasks"]
            assert [task["status"]["Done"]["result"] for task in tasks.values()] == ["Success"] * count
    return seconds / count


def beanstalkd(clients, depth, count, env=None):
    with scratch() as home, running("beanstalkd", "-l", f"unix:{home}/socket", "-b", home, "-f0", env={**ENV, **(env or {})}):
        until(lambda: socket.socket(socket.AF_UNIX).connect_ex(f"{home}/socket") == 0)
        return load(f"{home}/socket", clients, depth, count, "put 0 0 60 4\r\ntrue\r\n", "INSERTED")


def gearmand(count, workers, depth, durable, env=None):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def unfinished():
        with socket.create_connection(("127.0.0.1", port)) as admin:
            admin.sendall(b"status\n")
            return int(admin.recv(4096).split()[1])

    with scratch() as home, contextlib.ExitStack() as stack:
        queue = ["-q", "libsqlite3", "--libsqlite3-db", f"{home}/queue"] if durable else []
        stack.enter_context(running("gearmand", "-L", "127.0.0.1", "-p", port, "-t", 0, "-l", "none",
                                    "-P", f"{home}/pid", *queue, env={**ENV, **(env or {})}))
        until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        for _ in range(workers):
            stack.enter_context(running(BUILD / "tests/gearman", port))
        start = time.perf_counter()
        timed(f"{BUILD}/tests/gearman {port} {count} {-depth if durable else depth}", ENV)
        until(lambda: unfinished() == 0)
        return (time.perf_counter() - start) / count
