"""sweep, results and limits; and what map shares with GNU parallel."""
import csv
import io
import json
import os
import pty
import shlex
import subprocess

import pytest

from harness import until

AWKWARD = " ".join(map(shlex.quote, ["a b", "it's", 'say "hi"', "$(touch pwned)", "*", "-x", "d.e/f.g.h", "é\\"]))


def most_at_once(jobs):
    runs = [run for job in jobs for run in [job, *job["attempts"]] if run["started_at"]]
    return max(sum(o["started_at"] <= r["started_at"] < o["finished_at"] for o in runs) for r in runs)


@pytest.mark.parametrize("line", [
    f"sweep echo ::: {AWKWARD}", f"sweep echo {{2}} {{1/.}} {{1//}} {{#}} ::: {AWKWARD} ::: 1 2", "sweep echo x{}y ::: a b ::: c d",
    "sweep echo ::: a b c :::+ 1 2 3 ::: x y", "sweep echo {2} {1} :::: list list", "sweep echo ::: 1 2 3 4 5 6 7 8 ::::+ list",
    f"sweep --tag printf %s ::: {AWKWARD} ::: 1", "sweep -n2 echo ::: a b c", "sweep --tag seq ::: 2 9999",
    "map -n3 echo x{}y < list", "map -j1 -X echo x{.}y < list", "map -j2 -X echo < list", "map --tag echo < list",
    "map -j200% echo {/} < list", "map -j0 echo < list", "map --line-buffer echo < list", "map --pipe --block 1k cat < numbers"])
def test_the_same_output_as_gnu_parallel(d, line):
    d.start("max = 8").shell(f"printf '%s\\n' {AWKWARD} > list; seq 3000 > numbers")
    command, options = line.split(" ", 1)
    assert d.shell(f"tpool {command} -k {options}") == d.shell(f"parallel --will-cite -k {options}") != ""
    assert not (d.dir / "pwned").exists()


def test_a_value_is_never_code(d):
    out = d.start().shell(f"tpool sweep -k --names a,B -c 'b=x; printf \"[%s]\" {{a}} \"{{b}}-${{b}}\" \\{{nope}}' ::: 1 ::: {AWKWARD}")
    assert out == "".join(f"[1][{value}-x][{{nope}}]" for value in shlex.split(AWKWARD))
    assert d.shell(f"tpool sweep -k -n8 -c 'printf \"[%s]\" {{}}' ::: {AWKWARD}") == "".join(f"[{v}]" for v in shlex.split(AWKWARD))
    assert not (d.dir / "pwned").exists()


@pytest.mark.parametrize("table", [
    'lr,name\n.1,"a,b;c"\n-2,é\n', '\ufeffLR;Name\r\n\r\n.1;"a,b;c"\r\n;\r\n-2;é', '"lr"\t"NAME"\t\n.1\ta,b;c\t\n-2\té\t\n\n',
    'sep=;\nlr ; name\r.1 ; "a,b;c"\r-2;é\r'])
def test_tables_as_people_save_them(d, table):
    assert d.tpool("sweep", "--dry-run", "--csv", "-", "e", "{lr}", "{Name}", input=table)[0] == "e .1 'a,b;c'\ne -2 é\n"


@pytest.mark.parametrize("table, cause", [
    (b"My grid\nlr;name\n1;a\n", "title"), (b"My grid,\nlr,name\n1,a\n", "title"), (b"lr,name\n1,a\n2\n", "line 3 has 1 cell"),
    (b"lr,name\n1,\xe9\n", "line 2 is not UTF-8"), ("lr,name\n1,a\n".encode("utf-16"), "UTF-16"), (b'lr\n"1\n', "quotes"),
    (b"a,A\n1,2\n", "twice"), (b"lr,name\n", "one row")])
def test_a_bad_table_makes_no_job(d, table, cause):
    assert cause in d.start().tpool("sweep", "--csv", "-", "true", input=table, status=2)[1] and d.jobs() == []


@pytest.mark.parametrize("first, mode", [("--resume", ["--detach"]), ("--resume", []), ("--label", ["--detach"]), ("--label", ["--line-buffer"])])
def test_resume_runs_only_what_has_not_succeeded(d, first, mode):
    train = d.program("train", 'echo "$1" >> runs; [ "$1" != b ] || [ -n "$FIXED" ]')
    d.start().tpool("sweep", first, "lr", train, ":::", "a", "b", status=1)
    d.tpool("sweep", *mode, "--resume", "lr", train, ":::", "c", "b", "a", env={**d.env, "FIXED": "1"})
    d.tpool("wait", "--label", "lr")
    assert sorted((d.dir / "runs").read_text().split()) == ["a", "b", "b", "c"]
    assert [job["id"] for job in d.jobs(label="lr")] == [1, 3, 4]


def test_results(d):
    train = d.program("train", """echo noise; case $1 in -1) echo '{"loss":-0.5,"state":"=1+1"}';; *) echo "$1"; exit 3;; esac""")
    d.start().tpool("sweep", "--label", "l", "--names", "lr", train, ":::", "-1", "=cmd()", " @x,y", status=1)
    rows = list(csv.reader(io.StringIO(d.tpool("results", "--label", "l", "--csv")[0])))
    assert rows[0] == "lr state exit_code seconds peak_memory loss result.state result".split()
    assert [row[:3] + row[5:] for row in rows[1:]] == [
        ["-1", "succeeded", "0", "-0.5", "'=1+1", ""], ["'=cmd()", "failed", "3", "", "", "'=cmd()"], ["' @x,y", "failed", "3", "", "", "' @x,y"]]
    second = json.loads(d.tpool("results", "--json", 2)[0])
    assert (second["lr"], second["result"]) == ("=cmd()", "=cmd()") and second["peak_memory"] > 0
    assert "loss" in d.tpool("results", "--all")[0] and "1 succeeded, 2 failed" in d.tpool("batches")[0]
    assert d.tpool("log", "--tag", 2, 3)[0] == "=cmd()\tnoise\n=cmd()\t=cmd()\n @x,y\tnoise\n @x,y\t @x,y\n"


def test_the_daemon_holds_j_through_cancel_retry_clean_and_a_restart(d):
    gate = d.start("max = 8\nqueue = 2").gate()
    d.tpool("sweep", "--detach", "-j1", "-c", f"{gate.shell}; sleep 0.02; : {{}}", ":::", *range(8))
    d.tpool("cancel", 2, 3, 4, 5)
    d.tpool("clean", 5)
    d.tpool("retry", 2, 3, 4)
    assert d.run(["true"])["state"] == "succeeded" and "at most 1 jobs" in d.show(2)["reason"]
    d.kill()
    d.start()
    gate.open()
    d.tpool("wait")
    assert most_at_once([job for job in d.jobs() if job["labels"]]) == 1


def test_limit_changes_a_running_batch_in_all_pools(d):
    gate = d.start("max = 8\n[pool b]").gate()
    d.tpool("sweep", "--detach", "--label", "l", "-j1", *gate.argv, ":::", *range(5))
    d.tpool("limit", "l", 3)
    until(lambda: d.states().count("running") == 3)
    assert d.show(d.submit(gate.argv, labels=["l"], pool="b"))["state"] == "queued"
    assert {"limit": 3, "counts": {"queued": 3, "running": 3}}.items() <= d.ok("batches", label="l")["batches"][0].items()
    d.tpool("limit", "l", "none")
    until(lambda: d.states() == ["running"] * 6)


def test_wait_shows_progress_on_a_terminal(d):
    gate = d.start().gate()
    d.run(["true"], labels=["l"])
    d.submit(gate.argv, labels=["l"])
    ours, theirs = pty.openpty()
    waiting, shown = d.popen("wait", "--label", "l", stderr=theirs), bytearray()
    until(lambda: shown.extend(os.read(ours, 999)) or b"1/2  1 running  0 failed" in shown and b" left" in shown)
    gate.open()
    assert waiting.wait() == 0


@pytest.mark.parametrize("command", [["sweep", "--tag", "--line-buffer"], ["log"]])
def test_lines_come_whole_and_at_once_across_a_restart(d, command):
    gate = d.start().gate()
    work = ["-c", f"printf 'early\\nla'; {gate.shell}; echo te; : {{}}", ":::", "a", "b"]
    if command == ["log"]:
        d.tpool("sweep", "--detach", "--label", "l", *work)
        work = ["-f", "--tag", "--label", "l"]
    reader = d.popen(*command, *work)
    assert {reader.stdout.readline(), reader.stdout.readline()} == {b"a\tearly\n", b"b\tearly\n"}
    d.kill()
    d.start()
    gate.open()
    assert (sorted(reader.stdout.readlines()), reader.wait()) == ([b"a\tlate\n", b"b\tlate\n"], 0)


def test_pipe_passes_any_bytes_through_a_kill(d):
    data = os.urandom(9 << 20)
    (d.dir / "in").write_bytes(data)
    with open(d.dir / "in") as source, open(d.dir / "out", "ab") as out:
        batch = d.start().popen("map", "--pipe", "--block", "3M", "-k", "cat", stdin=source, stdout=out)
    until(d.jobs)
    d.kill()
    assert (d.start() and batch.wait(), (d.dir / "out").read_bytes() == data, len(d.jobs())) == (0, True, 4)


def test_input_after_the_line(d):
    with d.start().connect() as c:
        c.socket.sendall(b'{"op":"submit","argv":["cat"],"stdin_size":3}\na\nb{"op":"submit","stdin_size":2}\n{}{"op":"hello"}\n')
        assert [c.reply()["ok"] for _ in range(3)] == [True, False, True]
        c.socket.sendall(b'{"op":"submit","argv":["cat"],"stdin_size":9}\nshort')
        c.socket.shutdown(1)
        assert c.reply()["error"] == "bad_request"
    assert d.wait(1) and d.output(1) == b"a\nb" and len(d.jobs()) == 1


def test_x_fills_commands_and_loses_no_item(d):
    out = d.start("max = 2").shell("seq 100000 | tpool map -k -X echo")
    assert out.split() == [str(n) for n in range(1, 100001)] and 5 <= len(d.jobs()) <= 7


def test_a_million_combinations_start_at_once(d):
    values = [":::", *range(100)]
    with d.popen("sweep", "--dry-run", "e", *values * 3, stderr=subprocess.DEVNULL) as sweep:
        assert [sweep.stdout.readline() for _ in range(101)][-1] == b"e 0 1 0\n"
        sweep.kill()
