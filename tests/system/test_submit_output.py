"""Jobs that write to files of their own."""
import json
import os
import re
import signal
import subprocess

import pytest

from accounts import ONE, TWO, needs_root, run, start
from harness import alive, is_awaited, read, until


def submit(d, text, path="out", **fields):
    return d.submit(text, cwd=str(d.dir), stdout_path=path, **fields)


def log_of(d, id, attempt=None):
    return d.tpool("log", id, *(["--attempt", attempt] if attempt else []))[0].encode()


def last_line(d, id):
    return d.jobs(ids=[id], last_line=True)[0]["last_line"]


def test_both_streams_go_straight_to_the_file(d):
    d.start()
    out, _ = d.tpool("run", "--output", "runs/%j/100%%.log", "-c",
                     "echo one; echo two >&2; readlink /proc/$$/fd/1; exit 3", status=3, umask=0o027)
    path = d.dir / "runs/1/100%.log"
    assert out == path.read_text() == f"one\ntwo\n{path}\n"
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o640, 0o750)
    job = d.show(1)
    assert (job["stdout_file"], job["stderr_file"], job["stdout_bytes"]) == (str(path), str(path), len(out))
    d.kill()
    assert d.start().tpool("log", "--tail", 2, 1)[0] == f"two\n{path}\n"
    assert last_line(d, 1) == str(path)
    d.ok("clean", ids=[1])
    until(lambda: not os.listdir(d.state / "output"))
    assert path.read_text() == out


@pytest.mark.parametrize("fields, files, streams", [
    ({"stdout_path": "a", "stderr_path": "b"}, {"a": "1\n3\n", "b": "2\n"}, [b"1\n3\n", b"2\n"]),
    ({"stdout_path": "a", "stderr_path": "./a"}, {"a": "1\n2\n3\n"}, [b"1\n2\n3\n", b""]),
    ({"stderr_path": "b"}, {"b": "2\n"}, [b"1\n3\n", b"2\n"]),
    ({"stdout_path": "/dev/null", "stderr_path": "b"}, {"b": "2\n"}, [b"", b"2\n"]),
    ({"stdout_path": "%x/%x.%q", "name": "../%j"}, {".._%j/.._%j.%q": "1\n2\n3\n"}, [b"1\n2\n3\n", b""]),
    ({"stdout_path": "a/.%x/b", "name": "."}, {"a/._/b": "1\n2\n3\n"}, [b"1\n2\n3\n", b""]),
    ({"stdout_path": "%x"}, {"1": "1\n2\n3\n"}, [b"1\n2\n3\n", b""]),
])
def test_where_each_stream_goes(d, fields, files, streams):
    job = d.start().run("echo 1; echo 2 >&2; echo 3", cwd=str(d.dir), **fields)
    assert job["state"] == "succeeded"
    assert {name: (d.dir / name).read_text() for name in files} == files
    assert [d.output(job["id"], stream) for stream in ("stdout", "stderr")] == streams


def test_the_file_is_not_held_to_the_limits_on_output(d):
    d.start("max_output = 4K", max_total_output="64K")
    text = "".join(f"é{n}\n" for n in range(1, 100001))
    assert d.tpool("run", "--output", "out", "-c", "seq -f 'é%.0f' 100000")[0] == text
    assert d.tpool("map", "-k", "--output", "out%j", "seq", "-f", "é%.0f", input="100000\n2\n")[0] == text + "é1\né2\n"
    job = d.show(1)
    assert (job["truncated"], job["output_deleted"], last_line(d, 1)) == (False, False, "é100000")


def test_a_log_is_followed_across_a_restart(d):
    gate = d.start().gate()
    id = submit(d, f"echo before; {gate.shell}; echo after")
    with d.popen("log", "-f", id) as follower:
        assert follower.stdout.readline() == b"before\n"
        until(lambda: last_line(d, id) == "before")
        d.kill()
        d.start()
        assert until(lambda: d.show(id).get("stdout_file")) == str(d.dir / "out")
        gate.open()
        assert follower.communicate()[0] == b"after\n"
    assert follower.returncode == 0


def test_a_retry_keeps_the_last_attempts_log_and_a_hook_has_its_own(d):
    d.start()
    (d.dir / "out").write_text("an older job's\n")
    id = submit(d, "echo try $TPOOL_ATTEMPT; false", retries=1, retry_delay=0, on_finish="echo hook")
    assert d.wait(id)["attempts"][0]["stdout_file"] == str(d.dir / "out")
    assert [log_of(d, id, attempt=n) for n in (1, 2)] == [b"try 1\n", b"try 2\n"]
    assert "stdout_file" not in d.wait(id + 1)
    assert (log_of(d, id + 1), (d.dir / "out").read_text()) == (b"hook\n", "try 2\n")
    assert (d.dir / "out.attempt-1").read_text() == "try 1\n"


def test_jobs_that_share_a_file_keep_their_own_last_lines(d):
    gate = d.start("min = 2\nmax = 2").gate()
    first = submit(d, f"echo first; {gate.shell}; echo last", append=True)
    until(lambda: d.output(first))
    second = d.wait(submit(d, "echo second", append=True))["id"]
    gate.open()
    d.wait(first)
    assert (d.dir / "out").read_text() == "first\nsecond\nlast\n"
    assert [(last_line(d, id), d.output(id)) for id in (first, second)] == [
        ("last", b"first\nlast\n"), ("second", b"second\n")]


def test_a_file_that_has_gone_or_changed_is_not_shown(d):
    d.start()
    for word in "first", "other":
        d.wait(submit(d, f"echo {word}"))
    assert d.tpool("log", 1, 2, status=1) == [
        "other\n", f"tpool: job 1: cannot read {d.dir}/out: it has been replaced since the job wrote it\n"]
    assert last_line(d, 1) == "first"
    for command, items, status in ("run", "", 125), ("map", "item\n", 1):
        errors = d.tpool(command, "--output", "gone%j", "-c", "rm gone$TPOOL_JOB_ID; echo {}", input=items, status=status)[1]
        assert re.search(r"gone\d: No such file", errors)


@pytest.mark.parametrize("path, cause", [
    (".", "Is a directory"), ("out/below", "Not a directory"), ("fifo", "a FIFO that nothing reads"),
    ("/dev/stdout", "it names a descriptor"), ("x" * 300, "File name too long")])
def test_a_path_that_cannot_be_written_fails_the_job(d, path, cause):
    os.mkfifo(d.dir / "fifo")
    (d.dir / "out").write_text("kept")
    job = d.start().wait(submit(d, "touch ran", stderr_path=path))
    assert (job["state"], job["exit_code"]) == ("failed", 126)
    assert job["error"].startswith("cannot write to /") and cause in job["error"]
    assert ((d.dir / "out").read_text(), (d.dir / "ran").exists()) == ("kept", False)


def test_a_missing_working_directory_is_not_made(d):
    job = d.start().run("true", cwd=str(d.dir / "none"), stdout_path="out")
    assert "cannot enter" in job["error"] and not (d.dir / "none").exists()


def test_a_fifo_that_is_read_gets_the_output(d):
    os.mkfifo(d.dir / "fifo")
    with open(os.open(d.dir / "fifo", os.O_RDONLY | os.O_NONBLOCK), "rb") as fifo:
        job = d.start().wait(submit(d, "echo through", "fifo"))
        assert (job["state"], d.output(job["id"]), fifo.read()) == ("succeeded", b"", b"through\n")


def test_a_full_disk_is_the_jobs_own_failure(d):
    job = d.start().run(["echo", "lost"], stdout_path="/dev/full", stderr_path=str(d.dir / "errors"))
    assert job["exit_code"] == 1 and b"No space" in d.output(job["id"], "stderr")


def test_a_job_whose_file_does_not_open_can_be_cancelled(d, lease):
    with lease(d.start().dir / "out") as leased:
        id = submit(d, "touch ran")
        until(lambda: is_awaited(leased))
        d.kill()
        d.start().ok("cancel", ids=[id])
        assert d.wait(id)["state"] == "cancelled"
    assert not (d.dir / "ran").exists()


def test_the_daemon_serves_others_while_a_file_does_not_open(d, lease):
    id = d.start().wait(submit(d, "echo late"))["id"]
    with lease(d.dir / "out") as leased:
        log = d.popen("log", id)
        until(lambda: is_awaited(leased))
        assert d.output(d.run("echo other")["id"]) == b"other\n"
        assert last_line(d, id) == "late"
    assert log.communicate()[0] == b"late\n"


def test_a_line_of_standard_error_is_not_the_result(d):
    id = d.start().wait(submit(d, "echo one >&2; echo result; echo warning >&2"))["id"]
    assert (last_line(d, id), (d.dir / "out").read_text()) == ("result", "one\nresult\nwarning\n")


def test_a_lost_jobs_log_is_still_shown(d):
    id, pid, runner = d.start().started("echo so far; sleep 600", stdout_path=str(d.dir / "out"))
    until(lambda: last_line(d, id))
    os.kill(runner, signal.SIGKILL)
    job = d.wait(id)
    assert (job["state"], job["stdout_file"], d.output(id)) == ("lost", str(d.dir / "out"), b"so far\n")
    assert not alive(pid)


@needs_root
def test_a_user_writes_and_reads_only_with_their_own_rights(d):
    one, _ = start(d)
    secret = d.dir / "secret"
    secret.write_text("root's\n")
    secret.chmod(0o600)
    job, out = run(one, "echo mine", stdout_path=f"{d.dir}/own/out")
    path = d.dir / "own/out"
    assert (out, path.stat().st_uid, path.parent.stat().st_uid) == ("mine\n", ONE.pw_uid, ONE.pw_uid)
    assert d.output(job["id"]) == b"mine\n"

    path.unlink()
    subprocess.run(["ln", "-s", secret, path], user=ONE.pw_uid, check=True)
    out, err = d.tpool("log", job["id"], status=1)
    assert out == "" and "replaced" in err
    assert "Permission denied" in run(one, "echo mine", stdout_path=str(path))[0]["error"]
    assert secret.read_text() == "root's\n"

    path.unlink()
    os.mkfifo(path)
    assert "replaced" in d.tpool("log", job["id"], status=1)[1]


@needs_root
@pytest.mark.parametrize("launcher, writer", [("", TWO), ("launcher = env", ONE)])
def test_in_a_pool_with_a_user_only_a_launcher_keeps_its_rights_back(d, launcher, writer):
    one, _ = start(d, f"user = {TWO.pw_name}\nallow = {ONE.pw_name}\n{launcher}")
    _, out = run(one, "id -u", stdout_path=f"{d.dir}/out", umask="077")
    assert (out, (d.dir / "out").stat().st_uid) == (f"{TWO.pw_uid}\n", writer.pw_uid)


@needs_root
def test_other_users_see_neither_a_running_jobs_files_nor_its_usage(d):
    one, two = start(d, show_jobs="all")
    id = one.ok("submit", argv=d.gate().argv, stdout_path=f"{d.dir}/out")["id"]
    until(lambda: one.ok("show", id=id)["job"].get("stdout_file"))
    job, = two.ok("list", shared=True)["jobs"]
    assert job["state"] == "running" and not {"stdout_file", "stderr_file", "pid"} & set(job)


def test_a_retry_starts_its_file_afresh_and_a_requeue_adds_to_it(d):
    d.start().wait(submit(d, "echo $TPOOL_ATTEMPT; case $TPOOL_ATTEMPT in 1) false ;; 2) tpool requeue; sleep 600 ;; esac",
                          retries=1, retry_delay=0, env=d.env))
    assert ((d.dir / "out.attempt-1").read_text(), (d.dir / "out").read_text()) == ("1\n", "2\n3\n")
    assert [log_of(d, 1, attempt=n) for n in (1, 2, 3)] == [b"1\n", b"2\n", b"3\n"]


def test_standard_error_is_not_the_result_under_append(d):
    d.start().tpool("sweep", "--label", "r", "--output", "all", "--append", "-c", "echo {}; echo warning >&2", ":::", 5, 6)
    assert [json.loads(row)["result"] for row in d.tpool("results", "--json", "r")[0].splitlines()] == ["5", "6"]
    assert sorted(read(d, "all").split()) == ["5", "6", "warning", "warning"]


def test_lines_stay_whole_in_a_shared_file(d):
    d.start("max = 4").tpool("sweep", "--output", "all", "--append", "-c", "yes {}{}{}{}{}{}{}{}{}{}{} | head -n 50000", ":::", *"abcd")
    assert sorted(read(d, "all").splitlines()) == [letter * 11 for letter in "abcd" for _ in range(50000)]


def test_the_limit_on_a_files_size_holds_under_append(d):
    d.start().shell("ulimit -f 1; tpool submit --output big --append head -c 100000 /dev/zero")
    assert d.wait(1)["state"] == "failed" and (d.dir / "big").stat().st_size == 1024
