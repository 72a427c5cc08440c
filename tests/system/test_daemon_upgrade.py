"""What a release stored opens whole."""
import os
import shutil
import signal
import sqlite3

import pytest

from harness import BUILD, ME, ROOT, SANITIZED, handler_pool, until
from releases import RELEASES, release


@pytest.mark.parametrize("commit", RELEASES.values())
def test_an_upgrade_keeps_every_job(d, commit):
    released, gate, handler = release(commit), d.gate(), ROOT / "examples/handler.sh"
    d.build = released
    d.start("max = 3\n" + handler_pool(f"sh {handler}", min=0))
    finished = d.run("echo done; exit 3", labels=["l"], retries=1, retry_delay=0)
    assert d.tpool("map", "-k", "--key", "k", "-c", "echo {} | tee -a runs", input="b\nc\n")[0] == "b\nc\n"
    running = d.started(f"echo before; {gate.shell}; echo after; exit 7")[0]
    cancelled, signalled = d.started("sleep 600")[0], d.started("sleep 600")[0]
    queued, held, delayed = d.submit("cat", stdin="kept"), d.submit("true", hold=True), d.submit("true", delay=3600)
    dependent = d.submit("true", after=[held])
    before = d.jobs()
    d.stop()

    d.build = BUILD
    for old, new in zip(before, d.start().jobs(), strict=True):
        lasting = old.keys() - {"started_at", "cpu_time", "memory_used", "pid"}
        assert {key: new[key] for key in lasting} == {key: old[key] for key in lasting}
    assert d.tpool("map", "-k", "--key", "k", "-c", "echo {} | tee -a runs", input="c\na\nb\n", status=0,
                   preexec_fn=lambda: d.ok("cancel", ids=[cancelled]))[0] == "c\na\nb\n"
    assert sorted((d.dir / "runs").read_text().split()) == ["a", "b", "c"]

    d.tpool("signal", "KILL", signalled)
    d.tpool("release", held)
    gate.open()
    d.tpool("wait", queued, dependent)
    assert [d.wait(id)["state"] for id in (cancelled, signalled)] == ["cancelled", "failed"]
    assert (d.wait(running)["exit_code"], d.tpool("log", running)[0], d.output(queued)) == (7, "before\nafter\n", b"kept")
    assert d.output(finished["id"], attempt=1) == b"done\n" and "is due in" in d.tpool("show", delayed)[0]
    d.tpool("retry", "--label", "l")
    until(lambda: d.show(1)["attempt"] > 2)


def test_format_2_keeps_holdings_limits_hooks_and_what_was_learned(d):
    d.build, gate = release(RELEASES[2]), d.gate()
    d.start("max = 8\n" + handler_pool(f"sh {ROOT}/examples/handler.sh", min=0) + "[machine]\nmemory = 1G\ngpus = 0,1")
    assert d.run(["true"], memory="auto")["granted"]["memory"] > (learned := d.run(["true"], memory="auto")["granted"]["memory"])
    d.ok("limit", label="l", most=1)
    running = d.started(f"{gate.shell}; exit 7", gpus=1, labels=["l"], on_failure="echo own", tty=True)[0]
    limited, wide = d.submit(["true"], labels=["l"]), d.submit(["true"], gpus=2)
    with d.connect() as c:
        c.ok("hook", label="l", on_finish="cat", tag="a\0b")
        c.ok("hook", label="l")
    d.stop()
    store = sqlite3.connect(d.state / "tpoold.db", isolation_level=None)
    deep = '{"op":"hook","label":"deep","on_finish":"echo deep","tag":' + "[" * 1100 + "]" * 1100 + "}"
    store.execute("INSERT INTO batch_hooks (uid, label, gid, fields, complete) VALUES (?, 'deep', 0, ?, 1)", [ME, deep])
    store.close()

    d.build = BUILD
    assert "at most 1 jobs" in d.start().show(limited)["reason"] and f"held by job {running}" in d.show(wide)["reason"]
    assert d.run(["true"], memory="auto")["granted"]["memory"] <= 2 * learned
    gate.open()
    assert [d.wait(id)["exit_code"] for id in (running, limited, wide)] == [7, 0, 0]
    hooks = until(lambda: len(found := [job for job in d.jobs(state="succeeded") if job["subject"]]) == 3 and found)
    assert sorted(d.output(job["id"]) for job in hooks) == [b"deep\n", b"own\n", b'{"succeeded":1,"failed":1}\n']


@pytest.mark.parametrize("commit", [RELEASES[2], RELEASES[3]])
def test_batches_resume_without_running_their_successes_again(d, commit):
    gate = d.gate()
    batches = [["a", "--names", "x,y", "-c", "echo a {x/.} {#} | awk '{print $0}' >> runs", ":::", "p/q.r", "it's", ":::+", 1, 2],
               ["b", "sh", "-c", "echo b {} >> runs", ":::", 1, 2], ["c", "-n2", "--env", "V=1", "-c", "echo c {} >> runs", ":::", 1, 2, 3],
               ["d", "--shell", "bash", "--after", "a", "-c", "echo d $1 >> runs; test $1 = 1 -o -e mended", ":::", 1, 2],
               ["e", "-c", f"{gate.shell}; echo e {{}} >> runs", ":::", 1, 2, 3]]
    d.build = release(commit)
    d.start("max = 2")
    for batch in batches:
        d.tpool("sweep", "--detach", "--resume", *batch)
        batch[0] == "e" or d.ok("wait", label=batch[0])
    d.stop()

    d.build = BUILD
    d.start().shell("touch mended; : > runs")
    for batch in batches:
        d.tpool("sweep", "--detach", "--resume", *batch)
    gate.open()
    d.tpool("wait")
    assert sorted((d.dir / "runs").read_text().splitlines()) == ["d 2", "e 1", "e 2", "e 3"] and len(d.jobs()) == 12


def test_of_two_successes_of_an_item_only_the_later_is_kept(d):
    def give(version):
        d.tpool("sweep", "--resume", "a", "-c", f"echo {version} > f{{}}", ":::", 1)
    d.build = release(RELEASES[3])
    d.start()
    give("v1")
    give("v2")
    d.stop()
    d.build = BUILD
    d.start()
    give("v1")
    assert (d.dir / "f1").read_text() == "v1\n" and len(d.jobs(label="a")) == 1


def test_an_array_goes_on_through_an_upgrade(d):
    def sbatch(*words):
        return d.shell(f"PATH=$({d.build}/tpool slurm):$PATH; sbatch --parsable " + " ".join(words)).strip()
    d.build, gate = release(RELEASES[3]), d.gate()
    d.start("max = 2")
    first = sbatch(f"-a 1-4 --wrap '{gate.shell}; echo 1 >> runs'")
    sbatch(f"-a 1-2 -d afterok:{first} --wrap 'echo 2 >> runs'")
    d.stop()

    d.build = BUILD
    d.start()
    sbatch(f"-a 1-2 -d afterok:{first} --wrap 'echo 2 >> runs'")
    gate.open()
    d.tpool("wait")
    assert (d.dir / "runs").read_text().split() == list("11112222")


def first_format(d):
    fixture = ROOT / "tests/fixtures/format-1"
    shutil.copytree(fixture, d.state)
    db = sqlite3.connect(d.state / "tpoold.db")
    db.executescript((fixture / "tpoold.sql").read_text())
    db.execute("UPDATE jobs SET uid = ?", [os.geteuid()])
    for table in ("usage", "blobs"):
        db.execute(f"UPDATE {table} SET uid = ?", [os.geteuid()])
    db.commit()
    db.close()


@pytest.mark.parametrize("killed", [False, True])
def test_the_first_stored_format_opens_whole(d, killed):
    first_format(d)
    for turn in range(1, 1000 if killed and not SANITIZED else 0, 3):
        (d.dir / "counter").write_bytes(bytes(8))
        d.configure(keep_finished="never", socket="/none/socket").spawn(env={
            "LD_PRELOAD": str(d.build / "tests/libfaults.so"), "FAULT_PROGRAM": "tpoold", "FAULT_KIND": "write",
            "FAULT_TURN": str(turn), "FAULT_COUNTER": str(d.dir / "counter"), "FAULT_KILLS": "1"})
        if d.process.wait() != -signal.SIGKILL:
            assert d.log().count("from format 1") > 3
            break
    d.start(keep_finished="never")
    assert d.states() == ["succeeded", "failed", "skipped", "waiting", "waiting", "failed", "lost"]
    assert (d.output(1), d.output(2, "stderr", attempt=1)) == (b"kept\n", b"attempt 1\n")
    assert (d.show(6)["exit_code"], d.output(6)) == (6, b"only the journal knows\n")
    assert (d.jobs(label="old")[0]["id"], d.pool("frozen")["paused"]) == (1, True)
    assert d.submit(key="first", **{name: d.show(1)[name] for name in ("argv", "command", "cwd")}) == 1
    d.ok("release", ids=[4])
    assert (d.wait(4)["state"], d.output(4), d.submit(["true"])) == ("succeeded", b"from env, from stdin", 9)
