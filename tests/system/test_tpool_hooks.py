"""The hooks of jobs, batches and pools."""
import json
import random
import sqlite3
import subprocess
import time

import pytest

from accounts import GROUP, ONE, as_user, needs_root, start
from harness import until
from lab import MACHINE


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


def hooks_output(d, count):
    def hooks():
        return [job["id"] for job in d.jobs() if job["subject"]]
    until(lambda: len(hooks()) == count)
    return [d.output(d.wait(id)["id"]) for id in hooks()]


def test_a_batchs_hook_fires_again_after_a_retry(d):
    with d.start().connect() as c:
        c.ok("hook", label="l", on_finish="echo $TPOOL_SUBJECT_STATE")
        c.ok("submit", command="exit $((TPOOL_ATTEMPT == 1))", labels=["l"])
        c.ok("hook", label="l")
    assert hooks_output(d, 1) == [b"failed\n"]
    d.kill()
    d.start().ok("retry", label="l")
    assert hooks_output(d, 2) == [b"failed\n", b"succeeded\n"]


def test_a_batch_whose_submitter_goes_is_incomplete(d):
    with d.start().connect() as c:
        c.ok("hook", label="a", on_finish="echo $TPOOL_SUBJECT_LABEL $TPOOL_SUBJECT_STATE; cat")
        c.ok("submit", argv=["true"], labels=["a"])
    assert hooks_output(d, 1) == [b'a failed\n{"succeeded":1,"incomplete":1}\n']


@needs_root
def test_batch_hooks_count_as_jobs_and_their_text_is_charged(d):
    one = as_user(d.start(socket_group=GROUP.gr_name, max_jobs_per_user=2, max_total_input="1M"), ONE.pw_uid)
    assert [one.ask("hook", label=label, on_finish="true").get("error") for label in "abac"] == [None, None, None, "quota"]
    assert one.ask("submit", argv=["true"])["error"] == "quota"
    d.reload(socket_group=GROUP.gr_name, max_total_input="1M")
    errors = [one.ask("hook", label=str(n), on_finish=": " + "x" * 100_000).get("error") for n in range(13)]
    assert errors == [None] * 11 + ["quota"] * 2


@needs_root
@pytest.mark.parametrize("tag", ["a\0b", "deep"])
def test_only_a_hooks_fields_are_stored(d, tag):
    with d.start().connect() as c:
        text = '"a\\u0000b"' if tag != "deep" else "[" * 1100 + "]" * 1100
        c.socket.sendall(f'{{"op":"hook","label":"l","on_finish":"echo ran","tag":{text}}}\n'.encode())
        assert b'"ok":true' in c.lines.readline()
        d.kill()
    store = sqlite3.connect(d.state / "tpoold.db")
    assert store.execute("SELECT fields FROM batch_hooks").fetchall() == [('{"on_finish":"echo ran"}',)]
    store.close()
    d.start().ok("hook", label="l")
    assert d.output(d.wait(until(d.jobs)[0]["id"])["id"]) == b"ran\n"


@needs_root
def test_hooks_have_workers_of_their_own_which_users_share(d):
    gate = d.start("max = 1\n[pool b]", socket_group=GROUP.gr_name).gate()
    one = as_user(d, ONE.pw_uid)
    d.started(gate.shell)
    for _ in range(40):
        one.ok("submit", argv=["true"], pool="b", on_finish=gate.shell)
    until(lambda: d.ok("status")["hooks"] == {"running": 4, "queued": 36})
    d.submit(["true"], pool="b", on_finish=f"touch {d.dir}/told")
    until((d.dir / "told").exists)
    assert "at most 4 such hooks" in d.jobs(state="queued")[-1]["reason"]


@needs_root
def test_the_admins_hook_runs_for_a_user_whom_default_does_not_allow(d):
    one = as_user(d.start("allow = root\n[pool b]\non_finish = id -un", socket_group=GROUP.gr_name), ONE.pw_uid)
    assert "its hook could never run" in one.ask("submit", argv=["true"], pool="b", on_failure="true")["message"]
    one.ok("wait", ids=[one.ok("submit", argv=["true"], pool="b")["id"]])
    assert d.wait(2)["state"] == "succeeded" and d.output(2).decode() == f"{ONE.pw_name}\n"
    assert one.ask("edit", ids=[2], changes=dict(command="true"))["error"] == "denied"


@needs_root
def test_only_the_admin_stops_a_pools_hook(d):
    one, _ = start(d, f"on_finish = {d.gate().shell}")
    one.ok("wait", ids=[one.ok("submit", argv=["true"])["id"]])
    assert one.ask("cancel", all=True)["error"] == "denied" and d.ok("cancel", ids=[2])["count"] == 1


@needs_root
def test_a_hook_that_its_owner_changes_is_an_ordinary_job(d):
    one, _ = start(d, MACHINE)
    one.ok("wait", ids=[one.ok("submit", argv=["true"], on_finish="true")["id"]])
    d.wait(2)
    d.ok("drain", message="new disks")
    one.ok("retry", ids=[2])
    assert d.wait(2)["attempt"] == 2
    one.ok("retry", ids=[2], changes={"command": "echo anything", "gpus": 2})
    assert "new disks" in d.show(2)["reason"]
    d.ok("undrain")
    assert (d.wait(2)["gpus"], d.output(2)) == (2, b"anything\n")
