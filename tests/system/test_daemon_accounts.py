"""Accounts that end, and uids that are given out again."""
import json
import re
import subprocess

import pytest

from harness import ME, ROOT, handler_pool, until


@pytest.mark.parametrize("fate", ["deleted", "expired"])
def test_the_jobs_of_an_account_that_has_ended_do_not_start(d, people, fate):
    people.write(alice=41001)
    people.start(handler_pool(f"sh {ROOT}/examples/handler.sh", min=0).replace(f"allow = {ME}", "allow = 41001"))
    ids = [int(people.tpool(41001, "submit", "--hold", *words)[0]) for words in (["true"], ["true"], ["-p", "h", "--payload", '"/dev/null"'])]
    people.write(["alice"], **({"alice": 41001} if fate == "expired" else {}))
    d.ok("release", ids=ids)
    for id in ids:
        until(lambda: "the account alice" in (d.show(id)["reason"] or ""))
    assert d.run(["true"])["state"] == "succeeded" and not d.jobs(user="alice", state="succeeded")
    people.write(alice=41001)
    assert [d.wait(id)["state"] for id in ids] == ["succeeded"] * 3


@pytest.mark.parametrize("restarts", [False, True])
def test_the_next_user_of_a_uid_finds_nothing_of_the_last(d, people, restarts):
    def tpool(*words, **options):
        return people.tpool(41001, *words, **options)

    people.write(alice=41001)
    people.start("[pool secret]\nallow = alice\n[user alice]\nmax_running = 7")
    tpool("submit", "--follow", "--key", "k", "--label", "secrets", "--name", "secret", "-c", "echo secret; false", status=1)
    tpool("sweep", "--resume", "b", "echo", ":::", "same")
    tpool("limit", "secrets", "2")
    tpool("submit", "--hold", "--unique", "u", "--label", "secrets", "--on-finish", "touch hooked", "touch", "started")
    tpool("submit", "--label", "secrets", "-c", d.gate().shell)
    until(lambda: d.show(4)["state"] == "running")
    people.write(bob=41001)
    if restarts:
        d.kill()
        people.start("[pool secret]\nallow = alice\n[user alice]\nmax_running = 7")

    assert tpool("list", "--all", "--json")[0] == "" and tpool("usage", "--json")[0] == ""
    for words in (["show"], ["log"], ["wait"], ["retry"], ["cancel"], ["hold"], ["release"], ["requeue"], ["clean"], ["signal", "TERM"],
                  ["edit", "--name", "x"], ["attach"], ["submit", "-c", "true", "--after"]):
        for id in (1, 3, 4):
            process = d.popen(*words, id, user=41001, group=people.GROUP, extra_groups=[], stdin=subprocess.DEVNULL)
            assert b"secret" not in b"".join(process.communicate()) and process.returncode != 0, (words, id)
    for words in (["status"], ["batches"], ["limit"], ["results", "secrets"], ["list", "--label", "secrets"], ["list", "--user", "alice"], ["top", "--once"]):
        said = d.popen(*words, user=41001, group=people.GROUP, extra_groups=[], stdin=subprocess.DEVNULL).communicate()[0]
        assert not re.search(rb"alice|secrets|of 7|same", said), words
    tpool("submit", "-p", "secret", "true", status=1)
    fresh = [int(tpool("submit", "--label", "secrets", *words, "true")[0]) for words in (["--key", "k"], ["--unique", "u"])]
    assert min(fresh) > 4 and {(d.wait(id)["user"], d.wait(id)["state"]) for id in fresh} == {("bob", "succeeded")}
    assert tpool("sweep", "--resume", "b", "echo", ":::", "same")[0] == "same\n" and len(d.jobs(user="bob")) == 3

    d.ok("release", ids=[3])
    assert "deleted" in d.wait(3)["error"] and d.output(1) == b"secret\n" and d.show(1)["user"] == "alice~1"
    until(lambda: len(d.jobs(user="alice~1", state="failed")) == 3 and d.wait(4)["state"] == "cancelled")
    assert not (d.dir / "started").exists() and not (d.dir / "hooked").exists()
    assert {row["user"]: row["jobs"] for row in map(json.loads, d.tpool("usage", "--json", "--by", "user")[0].splitlines())}["bob"] == 3
