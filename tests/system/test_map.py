"""tpool map."""
import contextlib
import os
import resource
import signal
import socket
import sqlite3
import subprocess

import pytest

from harness import PATIENCE, until

NASTY = ["a b", "$(touch pwned)", "`touch pwned`", "';touch pwned;'", '";touch pwned;"', "*", "-n", "x\ny", "{}"]


def test_placeholders(d):
    out = d.tpool("map", "--dry-run", "e", "{}", "{.}", "{/}", "{//}", "{/.}", "n{#}",
                  input="\ufeffa.d/b.tar.gz\r\n\r\nplain\n/x y")[0]
    assert out.splitlines() == ["e a.d/b.tar.gz a.d/b.tar b.tar.gz a.d b.tar n1",
                                "e plain plain plain . plain n2", "e '/x y' '/x y' 'x y' / 'x y' n3"]


@pytest.mark.parametrize("script", [
    "printf '[%s]' {}", "printf %s '[{}]'", 'printf %s "[{}]"', 'printf "[%s]" "$(printf %s {})"',
    "f() { printf '[%s]' {}; }; f other", "printf '[%s]'", "printf '[%s]' \"$1\"", "# it's\nprintf '[%s]' {}"])
def test_an_item_is_never_code(d, script):
    out = d.start().tpool("map", "-0k", "-c", script, input="\0".join(NASTY))[0]
    assert out == "".join(f"[{item}]" for item in NASTY) and not (d.dir / "pwned").exists()


@pytest.mark.parametrize("script", ["echo $(({} + 1))", "[[ {} -gt 0 ]] && echo 2"])
def test_not_even_in_bash_arithmetic(d, script):
    out = d.start().tpool("map", "--shell", "bash", "-c", script, input="1\nx[$(touch pwned)]\n", status=1)[0]
    assert out == "2\n" and not (d.dir / "pwned").exists()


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


@pytest.mark.parametrize("detach", [[], ["--detach"]])
def test_j_limits_how_many_run_at_once(d, detach):
    gate = d.start("max = 8").gate()
    batch = d.popen("map", "-j2", *detach, "-c", f"{gate.shell}; sleep", stdin=subprocess.PIPE)
    batch.stdin.write(b"0.02\n" * 10)
    batch.stdin.close()
    until(lambda: d.states().count("running") == 2, "two jobs at once")
    gate.open()
    assert batch.wait() == 0
    d.tpool("wait", *(["--label", batch.stdout.read().strip()] if detach else []))
    jobs = d.jobs()
    assert len(jobs) == 10 and all(job["state"] == "succeeded" for job in jobs)
    assert max(sum(o["started_at"] <= j["started_at"] < o["finished_at"] for o in jobs) for j in jobs) == 2


def test_failures_come_with_the_command_that_retries_them(d):
    (d.dir / "a").touch()
    err = d.start().tpool("map", "test", "-e", input="a\nb\n", status=1)[1]
    assert "job 2 failed (exit code 1): test -e b" in err
    (d.dir / "b").touch()
    d.shell(err.rpartition("again: ")[2] + "tpool wait")
    assert [job["attempt"] for job in d.jobs()] == [1, 2]


def test_shell_text_is_shown_as_it_was_meant(d):
    err = d.start().tpool("map", "-c", "test -e {/}.gz", input=b"a/b\xff\n", status=1)[1]
    assert 'job 1 failed (exit code 1): test -e "b\\xff".gz\n' in err
    assert 'test -e "b\\xff".gz' in d.tpool("list")[0]
    assert "item" in d.tpool("map", "--name", "mine", "-c", "false", input="item\n", status=1)[1]
    assert d.show(2)["name"] == "mine"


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


def test_a_key_goes_by_command_and_item(d):
    def run(script, items):
        return d.tpool("map", "-k", "--key", "k", "-c", script, input=items)[0]
    d.start()
    assert run("echo {} | tee -a runs", "b\nc\n") == "b\nc\n"
    assert run("echo {} | tee -a runs", "a\nb\nc\nb\n") == "a\nb\nc\nb\n"
    assert sorted((d.dir / "runs").read_text().split()) == ["a", "b", "b", "c"]
    assert run("echo new {}", "b\n") == "new b\n"


@pytest.mark.parametrize("detach", [[], ["--detach"]])
def test_a_keyed_batch_that_was_cut_off_can_be_given_again(d, detach):
    gate = d.start("max = 1").gate()
    command = ["--key", "k", "-c", f"{gate.shell}; test {{}} != c"]
    batch = d.popen("map", *command, stdin=subprocess.PIPE)
    batch.stdin.write(b"a\nb\nc\n")
    batch.stdin.close()
    until(lambda: len(d.jobs()) == 3)
    batch.send_signal(signal.SIGINT)
    assert batch.wait() == 130
    gate.open()
    d.tpool("map", *detach, *command, input="a\nb\nc\n", status=0 if detach else 1)
    label = d.tpool("map", "--detach", "--label", "later", *command, input="a\nb\nc\n")[0].strip()
    assert "2 succeeded, 1 failed" in d.tpool("wait", "--label", label, status=1)[1]


def test_awk_gets_its_item(d):
    (d.dir / "f").write_text("x y\n")
    assert d.start().tpool("map", "-c", "awk '{print $1}'", input="f\n")[0] == "x\n"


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


@pytest.mark.parametrize("cleaned", [False, True])
def test_results_are_kept_for_a_batch_that_may_come_back(d, cleaned):
    gate = d.start(max_finished=0).gate()
    batch = d.popen("map", "-k", "-c", f"{gate.shell}; echo", stdin=subprocess.PIPE)
    batch.stdin.write(b"a\nb\n")
    batch.stdin.close()
    until(lambda: d.states() == ["running"] * 2)
    batch.send_signal(signal.SIGSTOP)
    d.kill()
    gate.open()
    with contextlib.closing(sqlite3.connect(d.state / "tpoold.db")) as db, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        # The first ticks come before the first write, as they do on a slow disk. Each tick feeds the watchdog.
        db.execute("BEGIN IMMEDIATE")
        systemd.bind(str(d.dir / "notify"))
        systemd.settimeout(PATIENCE)
        d.spawn(env={"NOTIFY_SOCKET": str(d.dir / "notify"), "WATCHDOG_USEC": "60000000"})
        for _ in range(3):
            until(lambda: systemd.recv(4096) == b"WATCHDOG=1", "a tick")
    d.ok("wait", all=True)
    later = d.submit(["true"])
    until(lambda: not d.ask("show", id=later)["ok"])
    if cleaned:
        d.ok("clean", all=True)
    batch.send_signal(signal.SIGCONT)
    assert (batch.wait(), batch.stdout.read()) == ((1, b"") if cleaned else (0, b"a\nb\n"))
    assert (b"outcome of item 2 is unknown" in batch.stderr.read()) == cleaned


def test_items_that_share_a_file_do_not_overwrite_it(d):
    assert "write over x.out" in d.start().tpool("map", "--output", "{/}.out", "echo", input="a/x\nb/x\n", status=1)[1]
    assert (d.dir / "x.out").read_text() == "a/x\n"
    d.tpool("map", "-j1", "--append", "--output", "{/}.out", "echo", input="a/x\nb/x\n")
    assert (d.dir / "x.out").read_text() == "a/x\na/x\nb/x\n"


@pytest.mark.parametrize("shell", ["sh -c", "bash -ec", "env bash -o pipefail -c"])
def test_an_item_stays_text_in_a_shell_of_the_users_own(d, shell):
    item = "x; echo y $(touch pwned) 'a\"\n"
    assert d.start().tpool("map", *shell.split(), "echo {}", input=item) == [item, ""] and not (d.dir / "pwned").exists()


def test_an_item_cannot_end_a_string_in_another_programs_code(d):
    out, error = d.start().tpool("map", "python3", "-c", "print('{}')", input="a b\n');open('pwned','w\n", status=1)
    assert out == "a b\n" and "reads as code" in error and not (d.dir / "pwned").exists()


def test_a_client_that_follows_gets_every_byte_and_others_fail_without(d):
    assert len(d.start("max_output = 1M").tpool("map", "head", "-c", "{}", "/dev/zero", input="3000000\n")[0]) == 3000000
    d.tpool("wait", d.tpool("submit", "--label", "l", "head", "-c", 3000000, "/dev/zero")[0].strip())
    assert len(d.tpool("log", 2, status=1)[0]) == 1 << 20
    d.tpool("results", "--label", "l", status=1)


def test_output_that_a_power_cut_has_shortened_is_an_error(d):
    d.start().tpool("map", "--resume", "l", "seq", input="100000\n")
    d.stop()
    [file] = [path for path in (d.state / "output").iterdir() if path.stat().st_size > 100000]
    os.truncate(file, 4096)
    d.start().tpool("log", 1, status=1)
    d.tpool("results", "--label", "l", status=1)
    d.tpool("map", "--resume", "l", "seq", input="100000\n", status=1)


def test_a_batch_of_no_items_can_be_waited_for(d):
    d.start().tpool("map", "--detach", "--label", "none", "true")
    assert d.tpool("wait", "--label", "none") == ["", ""]
    d.tpool("wait", "--label", "nome", status=1)


@pytest.mark.parametrize("command", [
    ["-c", "bash -ec 'echo {}'"], ["-c", "flock lock -c 'echo {}'"], ["-c", "python3 -c 'print(\"{}\")'"], ["-c", "eval echo {}"],
    ["su", "root", "-c", "echo {}"]])
def test_an_item_is_not_read_as_code_by_an_inner_program(d, command):
    assert "reads as code" in d.start().tpool("map", *command, input='x"; touch ran; "\n', status=1)[1]
    assert d.jobs() == []


def test_the_arguments_of_a_script_are_not_code(d):
    (d.dir / "run.sh").write_text('printf "[%s]" "$@"')
    assert d.start().tpool("map", "bash", "-e", "run.sh", "-c", "x{}", input="a;b\n")[0] == "[-c][xa;b]"
    assert d.tpool("map", "echo", "-e", "ssh", "{}", input="a b\n")[0] == "ssh a b\n"


@pytest.mark.parametrize("words, cause", [
    (["--names", "lr", "-c", "echo $lr"], "write {lr} without the $"),
    (["--names", "lr", "--on-finish", "echo {lr}", "echo"], "a hook runs once"),
    (["--shell", "python3", "-c", "print(1)"], "needs a shell"),
    (["echo", ":::", "-j2"], "could be an option")])
def test_a_sweep_with_another_reading_is_refused(d, words, cause):
    assert cause in d.start().tpool("sweep", *words, ":::", "1", status=2)[1]
    assert d.jobs() == []


def test_an_items_output_is_not_the_item(d):
    (d.dir / "a").write_text("data")
    assert "the item itself" in d.start().tpool("map", "--output", "{}", "cat", input="a\n", status=1)[1]
    assert (d.dir / "a").read_text() == "data"


def test_a_retry_does_not_send_several_jobs_to_one_file(d):
    d.start().tpool("map", "--label", "l", "false", input="a\nb\n", status=1)
    assert "that one file" in d.tpool("retry", "--label", "l", "--output", "out", status=2)[1]
