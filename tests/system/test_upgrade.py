"""The two promises: what a release stored opens whole, and what was written against it still works."""
import fcntl
import subprocess

import pytest

from harness import BUILD, ROOT, handler_pool, until

RELEASE = "f35406d"


@pytest.fixture(scope="module")
def released():
    """The directory that holds the release's programs."""
    source = ROOT / "build" / f"release-{RELEASE}"
    source.mkdir(parents=True, exist_ok=True)
    with open(source / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (source / "built").exists():
            archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
            if archive.returncode:
                pytest.skip(f"this checkout lacks commit {RELEASE}")
            subprocess.run(["tar", "-x"], input=archive.stdout, cwd=source, check=True)
            subprocess.run("rm -rf build && meson setup build -Doptimization=0 -Ddebug=false && ninja -C build && touch built",
                           shell=True, cwd=source, check=True)
    return source / "build"


def test_an_upgrade_keeps_every_job_and_the_old_client_works(d, released):
    gate, handler = d.gate(), ROOT / "examples/handler.sh"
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
        assert {key: new[key] for key in old if key != "started_at"} == {k: v for k, v in old.items() if k != "started_at"}
    assert d.tpool("map", "-k", "--key", "k", "-c", "echo {} | tee -a runs", input="c\na\nb\n", status=0,
                   preexec_fn=lambda: d.ok("cancel", ids=[cancelled]))[0] == "c\na\nb\n"
    assert sorted((d.dir / "runs").read_text().split()) == ["a", "b", "c"]

    d.build = released
    d.tpool("signal", "KILL", signalled)
    d.tpool("release", held)
    gate.open()
    d.tpool("wait", queued, dependent)
    assert [d.wait(id)["state"] for id in (cancelled, signalled)] == ["cancelled", "failed"]
    assert (d.wait(running)["exit_code"], d.tpool("log", running)[0], d.output(queued)) == (7, "before\nafter\n", b"kept")
    assert d.output(finished["id"], attempt=1) == b"done\n" and "is due in" in d.tpool("show", delayed)[0]
    assert d.tpool("run", "echo", "old")[0] + d.tpool("map", "echo", input="client\n")[0] == "old\nclient\n"
    for command in ("list", "status", "metrics", "tune", "edit 1 --name n", "retry --label l", "set max=2", "pause", "resume", "reload"):
        d.tpool(*command.split())
    until(lambda: d.show(1)["attempt"] > 2)
