"""Hooks, pipelines by label, and deploying."""
import json
import random
import subprocess
import sys
import time

import pytest

from harness import handler_pool, until


def settled(d):
    until(lambda: not d.jobs(state=["waiting", "queued", "running"]))
    return [job for job in d.jobs() if job["subject"]]


def test_a_hook_knows_its_subject_and_changes_no_result(d):
    hook = "echo $TPOOL_SUBJECT_ID $TPOOL_SUBJECT_STATE $GIVEN $PWD; cat; exit 1"
    d.start("retries = 1\non_finish = exit 1").tpool("submit", "--follow", "--env", "GIVEN=x", "--timeout", "50ms", "--retry-delay", "0", "--on-failure", hook, "sleep", "9", status=124)
    assert [(job["id"], job["attempt"]) for job in settled(d)] == [(2, 1), (3, 1)]
    words, record = d.output(3).decode().splitlines()
    assert words == f"1 timed_out x {d.dir}" and json.loads(record)["attempt"] == 2
    assert "job 1 of pool default ended as timed_out" in d.log()
    d.tpool("clean", 1)
    d.tpool("run", "--on-failure", "true", "true")
    assert len(settled(d)) == 3
    d.tpool("wait")


def test_every_final_state_has_its_hook_though_the_queue_is_full(d):
    gate = d.start("max = 1\nqueue = 0\nwhen_full = discard\non_finish = echo $TPOOL_SUBJECT_STATE\non_failure = echo failure").gate()
    d.submit(gate.argv)
    held = d.submit(["true"], hold=True)
    d.submit(["true"], after=[held])
    d.submit(["true"])
    d.ok("cancel", ids=[held])
    gate.open()
    assert sorted(d.output(job["id"]) for job in settled(d)) == [b"cancelled\n", b"discarded\n", b"skipped\n", b"succeeded\n"]


@pytest.mark.parametrize("mode", [[], ["--detach"]])
def test_hooks_run_exactly_once_through_kills(d, mode):
    d.start("on_failure = echo $TPOOL_SUBJECT_ID >> each", max_finished=5 if mode else 1000)
    batch = d.popen("sweep", *mode, "--label", "l", "--on-finish", "echo $TPOOL_SUBJECT_LABEL $(cat) >> whole", "--on-failure", "echo x >> failed",
                    "-c", "sleep 0.02; exit $(({} % 2))", ":::", *range(60))
    chance = random.Random(1)
    until(lambda: d.pool()["started"])
    for _ in range(12):
        time.sleep(chance.uniform(0, 0.1))
        d.kill()
        d.spawn()
    assert batch.wait() == (0 if mode else 1)
    until((d.dir / "failed").exists)
    settled(d.ready())
    ids = (d.dir / "each").read_text().split()
    assert len(ids) == len(set(ids)) == 30 and (d.dir / "failed").read_text() == "x\n"
    assert (d.dir / "whole").read_text() == 'l {"succeeded":30,"failed":30}\n'


def test_a_batch_that_is_killed_still_has_its_hook_and_counts_what_was_cleaned(d):
    batch = d.start().popen("map", "--on-failure", "cat", stdin=subprocess.PIPE)
    batch.stdin.write(b"false\n")
    batch.stdin.flush()
    until(lambda: d.ok("clean", all=True)["count"])
    batch.kill()
    [hook] = until(lambda: settled(d))
    assert d.output(d.wait(hook["id"])["id"]) == b'{"failed":1,"incomplete":1}\n'


def test_after_a_label(d):
    gate = d.start().gate()
    d.tpool("sweep", "--detach", "--label", "first", "-c", f"{gate.shell}; exit", ":::", 0, 1)
    d.tpool("submit", "--after", "first", "true")
    d.tpool("map", "--detach", "--after-any", "first", "true", input="a\n")
    assert "no job of yours" in d.tpool("submit", "--after", "frist", "true", status=1)[1]
    assert d.show(3)["after"] == [{"label": "first", "last_id": 2}] and d.show(4)["state"] == "waiting"
    gate.open()
    assert (d.wait(3)["state"], d.wait(4)["state"]) == ("skipped", "succeeded")


def test_restart_picks_up_new_code_and_drops_no_job(d):
    def write(version):
        d.program("new", f'while read -r line; do {gate.shell}; echo "${{line%%,*}},\\"result\\":\\"{version} $MODEL $PWD\\"}}"; done').rename(d.dir / "handler")
    gate = d.gate()
    write("old")
    d.start(handler_pool(d.dir / "handler", min=2, max=2, env="A=1 MODEL='very small' ; a comment", cwd="/usr"), tick="1h")
    ids = [d.submit(pool="h", payload=n) for n in range(6)]
    until(lambda: subprocess.getoutput(f"pgrep -cfx '{gate.shell}'") == "2")
    write("new")
    d.tpool("restart")
    gate.open()
    assert [d.wait(id)["result"] for id in ids] == ["old very small /usr"] * 2 + ["new very small /usr"] * 4
    assert "no handler" in d.tpool("restart", "default", status=1)[1]


def test_variables_add_up(d):
    d.start("env = A=pool B=pool C=pool D=pool\ncwd = /usr")
    assert d.tpool("submit", "--follow", "--env", "C=set", "-c", "echo $A $B $C $D", env={**d.env, "B": "own", "C": "own"})[0] == "pool own set pool\n"
    d.tpool("edit", 1, "--env", "A=edited")
    d.tpool("retry", 1, "--env", "D=retried")
    assert d.wait(1) and d.output(1) == b"edited own set retried\n"
    assert d.output(d.run("echo $A $PWD")["id"]) == b"pool /usr\n"


def test_a_log_keeps_the_order_of_its_streams(d):
    """The job writes each line once the runner has read the one before."""
    script = """import fcntl, os, termios
for n in range(600):
    os.write(1 + n % 2, b"%d\\n" % n * (9999 if n == 7 else 1))
    while any(fcntl.ioctl(1 + n % 2, termios.FIONREAD, bytes(4))): os.sched_yield()"""
    d.start().run([sys.executable, "-Sc", script])
    assert d.shell("tpool log 1 2>&1 | uniq").split() == [str(n) for n in range(600)]
    d.tpool("clean", 1)
    until(lambda: not list((d.state / "output").iterdir()))
