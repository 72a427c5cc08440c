"""`tpool map`: its input, its output, and how a batch ends."""
import os
import pty
import re
import resource
import shlex
import signal
import subprocess

import pytest

from harness import until

AWKWARD = " ".join(map(shlex.quote, ["a b", "it's", 'say "hi"', "$(touch pwned)", "*", "-x", "d.e/f.g.h", "é\\"]))


def test_bash_functions_and_bare_lines(d):
    assert d.start().shell("f() { echo \"<$1>\"; }; export -f f; echo a | tpool map --shell bash -c 'f {}'") == "<a>\n"
    assert d.tpool("map", "-k", input="echo $((1+1))\necho b | tr b c\n")[0] == "2\nc\n"


def test_output_is_whole_and_can_keep_order(d):
    d.start("max = 4")
    script = "sleep 0.0$((5 - {})); yes {} | head -n 20000"
    blocks = [f"{n}\n" * 20000 for n in range(1, 5)]
    assert d.tpool("map", "-k", "-c", script, input="1\n2\n3\n4\n")[0] == "".join(blocks)
    out = d.tpool("map", "-c", script, input="1\n2\n3\n4\n")[0]
    assert all(block in out for block in blocks)


def test_failures_come_with_the_command_that_retries_them(d):
    (d.dir / "a").touch()
    err = d.start().tpool("map", "test", "-e", input="a\nb\n", status=1)[1]
    assert "job 2 failed (exit code 1): test -e b" in err
    (d.dir / "b").touch()
    d.shell(err.rpartition("again: ")[2] + "tpool wait")
    assert [job["attempt"] for job in d.jobs()] == [1, 2]


def test_halt_on_error(d):
    d.start("max = 1").tpool("map", "--halt-on-error", input="true\nfalse\ntrue\ntrue\n", status=1)
    assert d.states() == ["succeeded", "failed"]


@pytest.mark.parametrize("pools, keys", [("max = 2\nqueue = 1", {}), ("", {"max_jobs_per_user": 5})])
def test_a_bound_slows_the_batch(d, pools, keys):
    lines = "".join(f"{n}\n" for n in range(60))
    assert d.start(pools, **keys).tpool("map", "-k", "echo", input=lines)[0] == lines


@pytest.mark.parametrize("queue", ["unbounded", 2])
def test_ctrl_c_cancels_the_rest(d, queue):
    batch = d.start(f"max = 2\nqueue = {queue}").popen("map", "sleep", stdin=subprocess.PIPE)
    batch.stdin.write(b"600\n" * 20)
    batch.stdin.flush()
    until(lambda: len(d.jobs()) >= 4)
    batch.send_signal(signal.SIGINT)
    assert batch.wait() == 130
    assert set(d.ok("wait", all=True)["counts"]) == {"cancelled"}


def test_a_batch_rides_out_kills(d):
    lines = "".join(f"{n}\n" for n in range(900))
    (d.dir / "in").write_text(lines)
    with open(d.dir / "in") as items:
        batch = d.start().popen("map", "-k", "echo", stdin=items)
    for count in (1, 200, 600):
        until(lambda: d.ok("list", state="succeeded", after_id=count, limit=1)["jobs"])
        d.kill()
        d.start()
    assert (batch.communicate()[0].decode(), batch.returncode, len(d.jobs())) == (lines, 0, 900)


def test_what_would_surprise_is_said(d):
    d.start("max = 2")
    assert d.tpool("map", "sh", "-ec", "echo {}", input="x; echo y\n") == ["x; echo y\n", ""]
    assert d.tpool("map", "sh", "-c", 'echo "$1"', "sh", "{}", input="a\n") == ["a\n", ""]
    assert "lone CR" in d.tpool("map", "echo", input="a\rb\r", status=2)[1]
    assert "at most 2" in d.tpool("map", "-j3", "true", input="a\n")[1]
    assert "\\x" not in d.tpool("map", "false", input="a" + "é" * 200, status=1)[1]


def test_many_large_outputs_wait_for_a_slow_first_without_descriptors(d):
    gate = d.start("max = 4", max_finished=10).gate()
    with open(d.dir / "in", "w+") as items:
        items.write(f"{gate.shell}; echo first\n" + "".join(f"printf %9999s {n}\n" for n in range(300)))
        items.seek(0)
        batch = d.popen("map", "-k", stdin=items, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)))
    until(lambda: d.pool()["finished"] == 300)
    d.kill()
    d.start()
    gate.open()
    output, errors = batch.communicate()
    assert errors == b""
    assert output == b"first\n" + b"".join(b"%9999d" % n for n in range(300))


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


@pytest.mark.parametrize("pool, options", [("", ["-j1", "--line-buffer"]), ("max = 1", ["--line-buffer"]), ("", ["-j1"])])
def test_one_job_at_a_time_prints_in_order(d, pool, options):
    out = d.start(pool).tpool("sweep", *options, "seq", ":::", *[30000, 1] * 10)[0]
    assert out.split() == [*map(str, range(1, 30001)), "1"] * 10


def test_a_batch_is_incomplete_until_it_is_said_to_be_whole_or_is_cleaned(d):
    def incomplete():
        return [d.ok(op, label="given").get("incomplete", False) for op in ("wait", "list")] + [
            batch["incomplete"] for batch in d.ok("batches", label="given")["batches"]]
    for own in ("a", "b"):
        d.start().ok("batch", label=own, labels=["given"])
        d.run(["true"], labels=["given", own])
        d.kill()
    assert d.start().ok("batch", label="a", complete=True) and incomplete() == [True] * 3
    assert d.ok("clean", label="b") and incomplete() == [False] * 3


def test_a_batch_whose_client_was_killed_is_incomplete(d):
    client = d.start().popen("map", "--label", "l", "echo", stdin=subprocess.PIPE)
    client.stdin.write(b"a\n")
    client.stdin.flush()
    assert client.stdout.readline() == b"a\n"
    client.kill()
    client.communicate()
    for words, status in ((["wait", "--label", "l"], 1), (["results", "--label", "l"], 1), (["submit", "--after-any", "l", "true"], 1),
                          (["sweep", "--after-each", "l", "true", ":::", "a"], 1)):
        assert "give it again with --resume l" in d.tpool(*words, status=status)[1]
    assert d.tpool("batches")[0].count("incomplete") == 2 and len(d.jobs()) == 1
    d.tpool("map", "--detach", "--resume", "l", "echo", input="a\nb\n")
    assert d.tpool("wait", "--label", "l") == ["", ""]


def test_a_job_that_runs_tpool(d):
    job = d.start("max = 4\n[user]\nmax_running = 1").run("if mkdir once; then exec tpool requeue; fi", env=d.env, cwd=str(d.dir))["id"]
    assert d.output(job, attempt=1) == b"" and "attempt 1  requeued\n" in d.tpool("show", job)[0]
    job = d.submit(["tpool", "run", "true"], env=d.env)
    assert d.wait(job)["state"] == "succeeded" and d.output(job, "stderr") == b""


def test_a_batch_that_lacks_a_job_has_failed(d):
    d.start().tpool("map", "--on-finish", "echo $TPOOL_SUBJECT_STATE $(cat) > hook", "-c", ": $(({}))", input="1\nx\n", status=1)
    assert re.match("failed .*incomplete", until(lambda: (d.dir / "hook").exists() and (d.dir / "hook").read_text()))
