"""Rows of the benchmark in which something other than the number of jobs is large."""
import contextlib
import json
import os
import pathlib
import select
import sqlite3
import statistics
import time

from rig import OK, ROUNDS, SUBMIT, cpu_seconds, daemon, kibibytes, latencies, load, probed, succeeded, timed, verdict
from accounts import as_user  # rig has put tests/system on the path.

STARTS = 2000
STRANGER = 50000
SHORT = '{"op":"submit","argv":["true"],"cpus":1,"timeout":10,"follow":true}\n'
LONG = ["sleep", "600"]


def a_busy_year(d, users, pools):
    """Every user has used every pool in every hour. Gives the number of rows."""
    d.stop()
    now = int(time.time() // 3600)
    with contextlib.closing(sqlite3.connect(d.state / "tpoold.db")) as db, db:
        for uid in range(50000, 50000 + users):
            db.execute("INSERT INTO usage (uid, name) VALUES (?, ?)", [uid, f"user{uid}"])
            for pool in range(pools):
                db.execute("WITH RECURSIVE hours(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM hours WHERE n < 8760)"
                           " INSERT INTO ledger SELECT ?, ?, ? - n0, n, n, n * 3600.1, n * 7200.1, n * 3000.1, n * 4200.1,"
                           " n * 3.1e13, n * 1.1e13, n * 2.1e13, n * 3600.1, n * 2000.1, n * 1600.1 FROM (SELECT n, 8761 - n AS n0 FROM hours)",
                           [uid, f"pool{pool}", now])
    return users * pools * 8760


def usage():
    for pools in (1, 3):
        print(f"\ntpool usage for a year in which 100 users have used {pools} pool(s) in every hour")
        with daemon() as d:
            rows = a_busy_year(d, 100, pools)
            start = time.perf_counter()
            d.start()
            print(f"  {rows} rows, {(d.state / 'tpoold.db').stat().st_size >> 20} MiB, a start of {time.perf_counter() - start:.2f} s")
            for by in ("user", "pool", "day"):
                command = f"tpool usage --since 366d --by {by}"
                assert sum(json.loads(line)["jobs"] for line in d.shell(f"{command} --json").splitlines()) == rows
                verdict(f"by {by}", statistics.median(timed(command, d.env) for _ in range(ROUNDS)), 0.2, "s")
            verdict("tpool metrics", statistics.median(timed("tpool metrics", d.env) for _ in range(ROUNDS)), 0.2, "s")


def plain_job(brief=False, **options):
    """The daemon's CPU seconds for a job that is followed."""
    with daemon("max = 2", **options) as d:
        before = cpu_seconds(d.process.pid)
        load(d.socket, 1, 512, 10000, json.dumps({"op": "submit", "argv": ["true"], "follow": True, "follow_brief": brief}) + "\n", '"succeeded"')
        spent = cpu_seconds(d.process.pid) - before
        succeeded(d, 10000)
    return spent / 10000


def queued_job(count=300_000, **options):
    """Bytes for each, and the CPU seconds of a restart."""
    with daemon(**options) as d:
        d.ok("pause")
        before = kibibytes(d.process.pid, "VmRSS")
        load(d.socket, 1, 512, count, SUBMIT, OK)
        size = (kibibytes(d.process.pid, "VmRSS") - before) * 1024 / count
        d.kill()
        assert d.start().pool()["queued"] == count
        return size, cpu_seconds(d.process.pid)


def costs():
    print("\nThe daemon's own costs" + ", and over those of the build in BENCH_BASELINE" * ("BENCH_BASELINE" in os.environ))
    builds = [{}, *([{"build": pathlib.Path(os.environ["BENCH_BASELINE"])}] if "BENCH_BASELINE" in os.environ else [])]
    rounds = [[(plain_job(**build) * 1e6, plain_job(True, **build) * 1e6, *queued_job(**build)) for build in builds] for _ in range(ROUNDS)]
    titles = ("CPU for a plain job, us", "the same with follow_brief", "bytes for a queued job", "CPU to restart with 300,000, s")
    for i, title in enumerate(titles):
        ratios = [runs[0][i] / other[i] for runs in rounds for other in runs[1:]]
        beside = f"  ratio {statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})" if ratios else ""
        print(f"  {title:42} {statistics.median(runs[0][i] for runs in rounds):9.3g}{beside}")


def add_labels(d, owner, count, cpus):
    assert all(reply["ok"] for reply in owner.pipeline([{"op": "limit", "label": f"l{n}", "most": 1} for n in range(count)]))
    owner.pipeline([{"op": "submit", "argv": LONG, "cpus": cpus, "labels": [f"l{n}"]} for n in range(count)])


def add_users(d, owner, count, cpus):
    for n in range(count):
        with as_user(d, STRANGER + 1 + n, [0]) as user:
            user.pipeline([{"op": "submit", "argv": LONG, "cpus": cpus}] * 5)


def add_shapes(d, owner, count, cpus):
    owner.pipeline([{"op": "submit", "argv": LONG, "cpus": cpus + n % 4, "memory": (64 + n) << 18, "labels": ["l0"]} for n in range(count)])


def behind_a_wide_job(add_crowd, count, own):
    """
    A job runs, a wide one waits for it, and a crowd waits behind that. Short jobs go past them all.
    A stranger's crowd fits, but would delay the wide job. The short jobs' own user would be expected
    to run only short jobs, so a crowd that is that user's own is too wide to fit.
    """
    with daemon("max = 4\n[machine]\ncpus = 12\nmemory = 8G", socket_group=0) as d:
        d.dir.chmod(0o755)
        d.started("sleep 600", cpus=8, timeout=3600)
        with as_user(d, 0 if own else STRANGER, [0]) as owner:
            owner.ok("submit", argv=LONG, cpus=12)
            add_crowd(d, owner, count, 5 if own else 1)
            queued, before = d.pool()["queued"], cpu_seconds(d.process.pid)
            with probed(d):
                load(d.socket, 1, 8, STARTS, SHORT, '"succeeded"')
            found = {"start": (cpu_seconds(d.process.pid) - before) / STARTS, "status": max(latencies)}
            latencies.clear()

            time.sleep(1)
            before = cpu_seconds(d.process.pid)
            time.sleep(1)
            found["idle"] = cpu_seconds(d.process.pid) - before
            found["change"] = 0
            for most in (2, 0, 1, 3):
                for client, request in ((owner, {"op": "limit", "label": "l0", "most": most or None}),
                                        (d, {"op": "set", "values": {"max": str(5 + most), "timeout": f"{2 + most}h"}})):
                    start = time.perf_counter()
                    client.ok(**request)
                    d.ok("status")
                    found["change"] = max(found["change"], time.perf_counter() - start)
        assert d.pool()["queued"] == queued > count
        d.ok("pause")
    return found


CROWDS = (("limited labels", add_labels, 10_000, False), ("users", add_users, 200, False), ("mixed shapes", add_shapes, 10_000, False),
          ("limited labels of the short jobs' user", add_labels, 10_000, True), ("mixed shapes of that user", add_shapes, 10_000, True))


def crowds():
    if os.geteuid() != 0:
        return print("\nThe crowds behind a wide job need root, and are left out")
    for title, add_crowd, count, own in CROWDS:
        print(f"\n{count:,} {title} behind a wide job, beside a tenth of them")
        rounds = [[behind_a_wide_job(add_crowd, size, own) for size in (count // 10, count)] for _ in range(ROUNDS)]
        many = {name: statistics.median(run[name] for _, run in rounds) for name in rounds[0][1]}
        verdict(f"CPU for a start ({many['start'] * 1e6:.0f} us), over a tenth", statistics.median(b["start"] / a["start"] for a, b in rounds), 1.3)
        verdict("the longest status meanwhile", many["status"] * 1e3, 50, "ms")
        verdict("the longest limit or set, and a status", many["change"] * 1e3, 50, "ms")
        verdict("CPU while nothing can start", many["idle"] * 100, 0.1, "%")


def flood(clients):
    """Sends requests and reads no reply, until the daemon has taken nothing for a second."""
    line, sent = b'{"op":"status"}\n', {client.socket: 0 for client in clients}
    while writable := select.select([], list(sent), [], 1)[1]:
        for socket in writable:
            sent[socket] += socket.send((line * 1024)[sent[socket] % len(line):])


def unruly(**options):
    print("\nTwenty stalled readers, twenty floods and ten unfinished lines of 4 MB")
    with daemon(**options) as d, contextlib.ExitStack() as stack:
        id = d.run("yes | head -c 20000000")["id"]
        clients = [stack.enter_context(d.connect()) for _ in range(50)]
        for client in clients[:20]:
            client.send({"op": "log", "id": id})
        flood(clients[20:40])
        for client in clients[40:]:
            client.socket.sendall(b'{"op":"submit","command":"true #' + b"x" * 4_000_000)
        assert d.run(["true"])["state"] == "succeeded"
        verdict("the daemon's peak memory", kibibytes(d.process.pid, "VmHWM") / 1024, 128, "MiB")
        for client in clients[40:]:
            client.socket.sendall(b'","hold":true}\n')
        assert all(client.reply()["ok"] for client in clients[40:])
        verdict("the same, once those lines have ended", kibibytes(d.process.pid, "VmHWM") / 1024, 128, "MiB")


ROWS = (usage, costs, crowds, unruly)
