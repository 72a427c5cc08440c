"""What a release stored opens whole."""
import fcntl
import sqlite3
import subprocess

import pytest

from harness import BUILD, ME, ROOT, handler_pool, until

RELEASES = {1: "f35406d", 2: "3ba50d6", 3: "0415e9e"}


def release(commit):
    """The directory that holds the release's programs. It needs the project's history."""
    source = ROOT / "build" / f"release-{commit}"
    source.mkdir(parents=True, exist_ok=True)
    with open(source / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (source / "built").exists():
            subprocess.run(["tar", "-x"], input=subprocess.check_output(["git", "archive", commit], cwd=ROOT), cwd=source, check=True)
            subprocess.run("rm -rf build && meson setup build -Doptimization=0 -Ddebug=false && ninja -C build && touch built",
                           shell=True, cwd=source, check=True)
    return source / "build"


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
