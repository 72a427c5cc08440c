"""What is said of a program that is there, and that the kernel or the shell still does not find."""
import os
import pathlib
import re
import signal

import pytest

from harness import ME, alive, handler_pool, is_awaited, stat_fields, until

CRLF = "its lines end in CRLF, as on Windows; convert it with dos2unix"


def write(d, text, name="job.sh", mode=0o755):
    (d.dir / name).write_bytes(text)
    (d.dir / name).chmod(mode)


@pytest.mark.parametrize("name, text, cause", [
    ("job.sh", b"#!/bin/sh\n", "it is not in PATH; for the file in this directory, write ./job.sh"),
    ("./job.sh", b"#!/bin/sh\r\ntrue\r\n", CRLF),
    ("./job.sh", b"#!/usr/bin/env sh\r\ntrue\r\n", CRLF),
    ("./job.sh", b"#! /opt/gone/python -u\n", "its interpreter /opt/gone/python does not exist"),
    ("./job.sh", b"#!/usr/bin/env gone\n", "its interpreter gone is not in PATH"),
])
def test_the_true_cause_is_named(d, name, text, cause):
    write(d.start(), text)
    for words in ([name], ["-c", f"{name} word"], ["--tty", name]):
        assert f"cannot run {name}: {cause}" in d.tpool("run", *words, status=127)[1]
    d.tpool("map", "-c", f"{name} {{}}", input="item\n", status=1)
    assert [job["error"] for job in d.jobs()] == [f"cannot run {name}: {cause}"] * 4


def test_a_script_in_path_and_a_program_for_another_system(d):
    write(d.start(), b"#!/bin/sh\r\n")
    assert d.run(["job.sh"], env={"PATH": f"/bin:{d.dir}"})["error"] == f"cannot run job.sh: {CRLF}"
    write(d, re.sub(rb"/ld([-\w.]*\.so)", rb"/no\1", pathlib.Path("/bin/true").read_bytes(), count=1), "foreign")
    assert "it exists, but the loader" in d.tpool("run", "./foreign", status=127)[1]


def test_no_cause_is_made_up(d):
    write(d.start(), b"#!/usr/bin/env sh\nexit 127\n")
    assert d.tpool("run", "./job.sh", status=127) == d.tpool("run", "-c", "PATH=.:$PATH job.sh", status=127) == ["", ""]
    assert d.run(["gone"])["error"] == "cannot run gone: No such file or directory"


def test_a_handler_and_a_job_that_its_caller_runs(d):
    write(d, b"#!/bin/sh\r\n")
    d.start("max = 1\nqueue = 0\nwhen_full = caller-runs\n" + handler_pool(d.dir / "job.sh"))
    until(lambda: CRLF in (d.pool("h")["error"] or ""))
    assert "is in trouble" in d.tpool("submit", "-p", "h", "--payload", "1")[1]
    d.submit(d.gate().argv)
    assert f"cannot run ./job.sh: {CRLF}" in d.tpool("run", "./job.sh", status=127)[1]


@pytest.mark.skipif(ME != 0, reason="tests with other users need root")
def test_a_script_is_read_with_the_jobs_rights(d):
    write(d.start("user = nobody\nallow = root"), b"#!/secret\n", mode=0o711)
    assert "it exists, but" in d.tpool("run", "./job.sh", status=127)[1]
    (d.dir / "job.sh").chmod(0o755)
    assert "/secret" in d.tpool("run", "./job.sh", status=127)[1]


@pytest.mark.parametrize("ending", ["timed_out", "cancelled", "succeeded"])
def test_a_program_in_path_that_does_not_open(d, lease, ending):
    (d.dir / "slow").write_text('echo "$# $WORD"\n')
    (d.dir / "slow").chmod(0o755)
    with lease(d.dir / "slow") as leased:
        id = d.start("max = 1").submit(["slow", "a"], env={"PATH": f"/nowhere:{d.dir}", "WORD": "w"}, timeout=3600)
        until(lambda: is_awaited(leased) and d.show(id).get("pid"))
        d.kill()
        d.start()
        if ending != "succeeded":
            d.ok("cancel", ids=[id]) if ending == "cancelled" else d.ok("edit", ids=[id], changes=dict(timeout=0.001))
            d.wait(id)
    assert (d.wait(id)["state"], d.output(id)) == (ending, b"1 w\n" if ending == "succeeded" else b"")


@pytest.mark.parametrize("count", [65_000, 150_000])
def test_a_script_without_an_interpreter_takes_many_words(d, count):
    (d.dir / "plain").write_text("echo $#\n")
    (d.dir / "plain").chmod(0o755)
    assert d.output(d.start().run([str(d.dir / "plain"), *["x"] * count])["id"]) == b"%d\n" % count


def test_a_job_whose_runner_dies_while_its_program_does_not_open_is_lost_at_once(d, lease):
    write(d, b"#!/bin/sh\n")
    with lease(d.dir / "job.sh") as leased:
        id = d.start().submit([str(d.dir / "job.sh")])
        pid = until(lambda: is_awaited(leased) and d.show(id).get("pid"))
        os.kill(int(stat_fields(pid)[1]), signal.SIGKILL)
        assert d.ok("wait", ids=[id], timeout=30)["jobs"][0]["state"] == "lost" and not alive(pid)
