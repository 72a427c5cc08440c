"""`tpool log`, and the output that the daemon keeps for it."""
import os
import sys

from harness import until


def test_output_past_the_limit_is_dropped_and_marked(d):
    job = d.start("max_output = 1K").run("head -c 300000 /dev/zero; echo e >&2")
    assert (job["state"], job["stdout_bytes"], job["stderr_bytes"], job["truncated"]) == ("succeeded", 1024, 2, True)


def test_log_options(d):
    d.start().run("seq 100000; echo a >&2; printf b >&2")
    assert d.tpool("log", "--tail", 2) == ["99999\n100000\n", "a\nb"]
    assert d.tpool("log", "--tail", 1, "--stream", "stderr", 1) == ["", "b"]
    assert d.output(1, offset=588888) == b"100000\n"
    assert d.ask("log", id=1, attempt=2)["error"] == "not_found"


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


def test_a_log_of_one_stream_resumes_inside_a_chunk(d):
    gate = d.gate()
    id = d.start().submit(f"echo a; echo b; echo aside >&2; {gate.shell}; echo c")
    until(lambda: d.output(id, "stderr"))
    log = d.popen("log", "-f", "--stream", "stdout", "--tail", 1, id, bufsize=0)
    assert log.stdout.readline() == b"b\n"
    d.kill()
    gate.open()
    until(lambda: (d.state / f"output/{id}.1.stdout").read_bytes().endswith(b"c\n"))
    d.start()
    assert (*log.communicate(), log.returncode) == (b"c\n", b"", 0)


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
