"""The ledger of usage, `tpool usage`, and the metrics by user."""
import contextlib
import csv
import datetime
import io
import json
import os
import pty
import signal
import sqlite3
import subprocess
import time
import zoneinfo

import pytest

from accounts import GROUP, ONE, TWO, run, start
from harness import BUILD, ME, ROOT, alive, handler_pool, until
from ledger import assert_ledger_has
from releases import RELEASES, release

HOUR = 3600
MACHINE = "[machine]\ncpus = 8\nmemory = 1G\ngpus = 0,1"


def usage(d, *arguments, **options):
    return [json.loads(line) for line in d.tpool("usage", "--json", *arguments, **options)[0].splitlines()]


def store(d):
    return contextlib.closing(sqlite3.connect(d.state / "tpoold.db", isolation_level=None))


def with_history(d, runs, **keys):
    """Upgrades a store that has a job for each (start, end), of 2 CPUs of which it used half of one, and a GPU."""
    d.build = release(RELEASES[2])
    d.start(keep_finished="never").run(["true"])
    d.ok("clean", all=True)
    d.stop()
    with store(d) as db:
        db.executemany("INSERT INTO jobs (uid, gid, state, input_size, pool, submitted_at, started_at, finished_at, cpu_user, holding)"
                       " VALUES (?1, 0, 3, 0, 'default', ?2, ?2, ?3, (?3 - ?2) / 2.0, '{\"granted\":{\"cpus\":2,\"gpus\":1}}')",
                       [(ME, *times) for times in runs])
    d.build = BUILD
    return d.start(**{"keep_usage": "never", **keys})


def test_every_attempt_counts_and_deleting_jobs_changes_nothing(d):
    d.start(handler_pool(f"sh {ROOT}/examples/handler.sh", min=0) + MACHINE)
    d.run(["true"])
    d.run("sleep 0.1; exit 1", cpus=4, gpus=0.5, memory=64 << 20, retries=1, retry_delay=0, on_failure="true")
    d.wait(3)
    d.run(pool="h", payload=1)
    d.ok("retry", ids=[1])
    d.ok("cancel", ids=[d.submit(["true"], hold=True), d.started("sleep 600", cpus=1)[0]])
    d.ok("wait", all=True)
    row = assert_ledger_has(d, d.jobs())
    assert (row["jobs"], row["attempts"], row["running"]) == (5, 7, 0)
    assert 0.4 < row["cpu_seconds_unused"] < row["cpu_seconds"] and 0 < row["memory_byte_seconds_unused"] < row["memory_byte_seconds"]
    assert [(r["pool"], r["attempts"]) for r in usage(d, "--by", "pool")] == [("default", 6), ("h", 1)]
    d.ok("clean", ids=[1, 2])
    d.reload(keep_finished="1ms")
    until(lambda: not d.jobs())
    d.stop()
    assert usage(d.start()) == [row]


def test_a_running_attempt_counts_so_far_and_then_once(d):
    gate = d.start(MACHINE).gate()
    id = d.started(gate.shell, cpus=2, gpus=1)[0]
    until(lambda: d.show(id)["memory_used"])
    [first], [second] = usage(d), usage(d)
    assert (first["jobs"], first["running"]) == (1, 1) and first["memory_byte_seconds_used"] > 0
    assert 0 < first["cpu_seconds_unused"] == pytest.approx(first["cpu_seconds"] - first["cpu_seconds_used"], abs=1e-5)
    assert 0 < first["gpu_seconds"] == first["run_seconds"] < second["run_seconds"] and usage(d, "2001") == []
    assert second["cpu_seconds"] == pytest.approx(2 * second["run_seconds"], abs=1e-5)
    d.ok("requeue", ids=[id])
    until(lambda: d.show(id)["attempt"] == 2)
    gate.open()
    row = assert_ledger_has(d, [d.wait(id)])
    assert (row["jobs"], row["attempts"], row["running"]) == (1, 2, 0)


def test_attempts_that_end_or_are_lost_while_the_daemon_is_dead(d):
    gate = d.start("max = 2\n" + MACHINE).gate()
    _, pid, _ = d.started(gate.shell, cpus=2, gpus=1)
    lost, _, runner = d.started("[ $TPOOL_ATTEMPT = 2 ] || sleep 600", cpus=1, retries=1, retry_delay=0)
    d.show(lost)
    d.kill()
    os.kill(runner, signal.SIGKILL)
    gate.open()
    until(lambda: not alive(pid))
    d.start().ok("wait", all=True)
    d.kill()
    row = assert_ledger_has(d.start(), d.jobs())
    assert row["attempts"] == 3 and row["gpu_seconds"] > 0


@pytest.mark.parametrize("format", RELEASES)
def test_an_upgrade_enters_the_attempts_that_the_store_has(d, format):
    d.build, gate = release(RELEASES[format]), d.gate()
    d.start("max = 2\n" + MACHINE * (format > 1))
    failed = d.run("sleep 0.05; exit 1", retries=2, retry_delay=0, **{"cpus": 2, "gpus": 1, "memory": 64 << 20} if format > 1 else {})
    d.started(gate.shell)
    d.ok("cancel", ids=[d.submit(["true"], hold=True)])
    d.stop()
    with store(d) as db:
        db.execute("UPDATE attempts SET record = replace(record, '\"result\":null', ?)", ['"result":' + "[" * 2001 + "]" * 2001])
    d.build = BUILD
    d.start()
    gate.open()
    assert assert_ledger_has(d, [failed, d.wait(2)])["attempts"] == 4


def test_a_long_attempt_is_spread_over_the_callers_days(d):
    def berlin(*date):
        return datetime.datetime(*date, tzinfo=zoneinfo.ZoneInfo("Europe/Berlin")).timestamp()

    # The second is entered later but ran earlier, across the end of summer time.
    with_history(d, [(berlin(2025, 10, 31, 23, 30), berlin(2025, 11, 1, 0, 45)), (berlin(2025, 10, 25, 22, 30), berlin(2025, 10, 27, 1))])

    def hours(*arguments, zone="Europe/Berlin"):
        rows = usage(d, *arguments, env={**d.env, "TZ": zone})
        assert all(row["cpu_seconds"] == 2 * row["gpu_seconds"] == 2 * row["run_seconds"] for row in rows)
        assert all(row["cpu_seconds_unused"] == pytest.approx(3 * row["cpu_seconds_used"]) for row in rows)
        return [(row.get("day", "")[5:], row["jobs"], row["run_seconds"] / HOUR) for row in rows]

    assert hours("--by", "day") == [("10-25", 1, 1.5), ("10-26", 0, 25), ("10-27", 0, 1), ("10-31", 1, 0.5), ("11-01", 0, 0.75)]
    assert hours("--by", "day", zone="UTC") == [("10-25", 1, 3.5), ("10-26", 0, 24), ("10-31", 1, 1.25)]
    assert hours("--by", "day", zone="Asia/Kolkata") == [("10-26", 1, 21.5), ("10-27", 0, 6), ("11-01", 1, 1.25)]
    assert hours("2025-10") == hours("october", "2025") == hours("--until", "2025-11") == [("", 2, 28)]
    assert hours("2025") == [("", 2, 28.75)] and hours("2025-10-26") == [("", 0, 25)] and hours("2025-10-29") == []
    assert hours("--since", "2025-10-26 23:10", "--until", "2025-11-01", "--by", "day") == [("10-26", 0, 1), ("10-27", 0, 1), ("10-31", 1, 0.5)]


def test_periods_are_counted_back_from_today(d):
    zone = datetime.timezone(datetime.timedelta(hours=12 - time.gmtime().tm_hour))
    d.env["TZ"] = f"NOON{time.gmtime().tm_hour - 12:+}"
    today = datetime.datetime.now(zone).replace(hour=0, minute=0, second=0, microsecond=0)
    days = [today - datetime.timedelta(n) for n in range(740)]
    with_history(d, [(day.timestamp(), day.timestamp() + 60) for day in reversed(days)])
    month, week = today.replace(day=1) - datetime.timedelta(1), today - datetime.timedelta(7)
    for words, wanted in {
        "today": lambda day: day == today,
        "yesterday": lambda day: day == days[1],
        "last week": lambda day: day.isocalendar()[:2] == week.isocalendar()[:2],
        "last month": lambda day: (day.year, day.month) == (month.year, month.month),
        f"{month:%B}": lambda day: (day.year, day.month) == (month.year, month.month),
        "last-year": lambda day: day.year == today.year - 1,
        "--since this-month": lambda day: day > month,
        "--since 3d --until today": lambda day: day in days[1:3],
    }.items():
        assert [row["day"] for row in usage(d, "--by", "day", *words.split())] == sorted(f"{day:%F}" for day in days if wanted(day)), words


def test_keep_usage_trims_whole_hours_and_no_counter_falls(d):
    now = time.time() // HOUR * HOUR
    with_history(d, [(now - days * 86400, now - days * 86400 + 2 * HOUR) for days in (30, 20, 10)])
    for keep, jobs in (("25d", 2), ("15d", 1), ("never", 1)):
        d.reload(keep_usage=keep)
        until(lambda: [(row["jobs"], row["run_seconds"]) for row in usage(d)] == [(jobs, jobs * 2 * HOUR)])
        assert [line[-2:] for line in d.ok("metrics")["text"].splitlines() if line.startswith("tpoold_user_jobs_total")] == [" 3"]
    d.reload(keep_usage="1d")
    with store(d) as db:
        until(lambda: db.execute("SELECT count(*) FROM ledger").fetchone() == (0,))
    assert d.tpool("usage") == ["", "tpool: no usage is recorded for that time\n"]


def test_the_table_the_bars_and_a_name_that_is_a_formula(d):
    name = '=cmd,"\\\x1b'
    with_history(d, [(1e9 // HOUR * HOUR, 1e9 // HOUR * HOUR + 10 * HOUR)])
    with store(d) as db:
        db.execute("UPDATE usage SET name = ?", [name])
    heading, line = d.tpool("usage")[0].splitlines()
    assert heading.split()[:3] == ["USER", "JOBS", "RUN"] and "\x1b" not in line
    assert line.split()[1:] == "1 10.0h 10.0h - - 20.0h 5.0h 75% - - -".split()
    [row] = csv.DictReader(io.StringIO(d.tpool("usage", "--csv")[0]))
    assert row.pop("user") == "'" + name and {"user": name, **{k: float(v) for k, v in row.items()}} == usage(d)[0]
    subprocess.run(["promtool", "check", "metrics"], input=d.tpool("metrics")[0], text=True, check=True)

    ours, theirs = pty.openpty()
    assert d.popen("usage", "--by", "pool", stdout=theirs, stderr=None, env={**d.env, "TZ": "UTC"}).wait() == 0
    os.close(theirs)
    screen = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            screen += chunk
    lines = [line.split() for line in screen.decode().splitlines()]
    assert lines[0] == "From 2001-09-09 01:00 to now".split()
    assert ["default", "#" * 40] in lines and ["default", "#" * 10 + "-" * 30] in lines

    with store(d) as db:
        db.execute("UPDATE ledger SET gpu_seconds_unused = gpu_seconds")
    assert d.tpool("usage")[0].splitlines()[1].split()[3:6] == ["10.0h", "0s", "100%"]


def test_bad_input(d):
    d.start()
    for words, complaint in {
        "--by week": "user, pool or day", "--since soon": '--since "soon"', "next month": "not a period", "2027-02-30": "not a period",
        "today --since 1d": "not both", "--csv --json": "not both", "--since 1d --until 2d": "after --since",
        "--since @7210 --until @7220": "by the hour", "--until 2027-02-30": "no day 30",
    }.items():
        assert complaint in d.tpool("usage", *words.split(), status=2)[1]
    assert 'no user "who"' in d.tpool("usage", "--user", "who", status=1)[1] and usage(d, "--by", "day") == []
    for fields in ({"by": "week"}, {"by": "day"}, {"days": [1]}, {"since": 5, "until": 5}, {"since": -1}, {"user": 0},
                   *({"by": "day", "days": days} for days in ([], [2, 2], ["1"], 1, list(range(10001))))):
        assert d.ask("usage", **fields)["error"] == "bad_request", fields


@pytest.mark.skipif(ME != 0, reason="tests with other users need root")
def test_users_see_their_own_unless_all_is_shown(d):
    one, two = start(d, "[pool theirs]\n" + MACHINE)
    run(two, "true")
    run(one, "true", pool="theirs")
    id = one.ok("submit", argv=d.gate().argv, gpus=2)["id"]
    until(lambda: d.show(id)["state"] == "running")

    def seen(client, **fields):
        return {row["user"]: row["jobs"] for row in client.ok("usage", **fields)["usage"]}

    everyone = {ONE.pw_name: 2, TWO.pw_name: 1}
    assert seen(d) == everyone and seen(two) == seen(two, user=TWO.pw_name) == seen(d, user=str(TWO.pw_uid)) == {TWO.pw_name: 1}
    assert [(row["pool"], row["gpu_seconds"]) for row in two.ok("usage", by="pool")["usage"]] == [("default", 0)]
    assert two.ask("usage", user=ONE.pw_name)["error"] == two.ask("usage", user="who")["error"] == "denied"
    assert f'user="{TWO.pw_name}"' in (text := two.ok("metrics")["text"]) and f'user="{ONE.pw_name}"' not in text
    assert [row["user"] for row in usage(d)] == sorted(everyone)
    d.reload("[pool theirs]\n" + MACHINE, socket_group=GROUP.gr_name, show_jobs="all")
    assert seen(two) == everyone and seen(two, user=ONE.pw_name) == {ONE.pw_name: 2}
    subprocess.run(["promtool", "check", "metrics"], input=(text := two.ok("metrics")["text"]), text=True, check=True)
    for metric, pool, value in (("gpus_reserved", "default", 2), ("jobs_total", "default", 0), ("jobs_total", "theirs", 1)):
        assert f'tpoold_user_{metric}{{user="{ONE.pw_name}",pool="{pool}"}} {value}\n' in text


def test_the_age_of_the_oldest_queued_job(d):
    d.start("[pool other]").ok("pause")
    d.submit(["true"], hold=True)
    first, _ = d.show(d.submit(["true"])), d.submit(["true"], cpus=1, priority=5)
    before, text, after = time.time(), d.ok("metrics")["text"], time.time()
    ages = dict(line.split('"', 1)[1].split('"} ') for line in text.splitlines() if line.startswith("tpoold_oldest_queued"))
    assert ages["other"] == "0" and before - 1e-3 <= first["queued_at"] + float(ages["default"]) <= after + 1e-3
