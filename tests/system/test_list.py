"""`tpool list`, and the options that select jobs."""
import json
import sys
import time

import pytest

from accounts import ONE
from harness import handler_pool, until


def test_list_shows_the_unfinished_and_the_latest_finished(d):
    d.start("max = 1").submit(["true"], hold=True)
    d.tpool("map", "true", input="x\n" * 30)
    out, err = d.tpool("list")
    assert [int(line.split()[0]) for line in out.splitlines()[1:]] == [1, *range(12, 32)] and "--all" in err
    assert len(d.tpool("list", "--all")[0].splitlines()) == 32
    assert [json.loads(line)["id"] for line in d.tpool("list", "--json", "--state", "waiting")[0].splitlines()] == [1]


def test_users_text_stays_text(d):
    d.start().run(["no\x1b[2Jsuch\nthing\u009b"])
    for command in ("list", "show"):
        out = d.tpool(command)[0]
        assert "\x1b" not in out and "\u009b" not in out and "\\x1b[2Jsuch\\nthing" in out


def test_tables_fit_and_map_draws_a_bar(d, terminal):
    gate = d.start().gate()
    d.run(["echo", "long" * 100])
    terminal.open()
    terminal.type("tpool list; echo end$?", "Enter")
    terminal.shows("end0")
    assert terminal.screen().count("longlong\n") <= 1 and len(terminal.screen().strip().splitlines()) == 5
    terminal.type(f"printf 'false\\n{gate.shell}\\n' | tpool map", "Enter")
    terminal.shows("1/2")
    assert "1 failed" in terminal.screen() and " left" in terminal.screen()
    gate.open()
    terminal.shows("tpool retry")


def test_list_shows_out_of_memory(d):
    d.start().run([sys.executable, "-Sc", "import time; held = b'x' * (100 << 20); time.sleep(600)"], memory=30 << 20)
    assert d.tpool("list")[0].splitlines()[1].split()[4] == "OOM"


def test_an_edited_job_is_listed_by_its_new_command(d):
    d.start().tpool("map", "-c", "echo old {}", input=b"x\n")
    assert d.tpool("edit", 1, "--", "echo", "new") == ["", ""]
    assert "echo new" in (listed := d.tpool("list")[0]) and "old" not in listed


def test_held_and_since_select_and_a_stopped_job_is_frozen(d):
    id = d.start().started(d.gate().shell)[0]
    held, later = d.submit(["true"], hold=True), d.submit(["true"], delay=3600)
    assert [job["id"] for job in d.jobs(state=["held", "running"])] == [id, held]
    assert [job["id"] for job in d.jobs(since=d.show(later)["submitted_at"] - 1e-4)] == [later]
    assert d.ok("cancel", state="held")["count"] == 1 and d.ask("list", user="no-such-user")["error"] == "not_found"
    for signal, frozen in (("STOP", True), ("CONT", False)):
        assert d.ok("signal", ids=[id], signal=signal) and d.show(id)["frozen"] == frozen


def test_since_user_and_held_select(d):
    job = d.start().show(d.submit(["true"], hold=True))
    for selection, rows in ((["--since", "2h"], 1), (["--since", "yesterday"], 1), (["--since", f"@{int(time.time()) + 9}"], 0),
                            (["--user", job["user"]], 1), (["--state", "held"], 1)):
        assert len(d.tpool("list", "--json", *selection)[0].splitlines()) == rows, selection
    assert "no user" in d.tpool("cancel", "--user", ONE.pw_name, status=1)[1]
    assert "such as yesterday" in d.tpool("cancel", "--since", "2027", status=2)[1]


def test_jobs_that_have_expired_are_told_of(d):
    d.start(max_finished=2)
    for n in range(6):
        d.run(["test", "0", "!=", str(n)], labels=["l"])
    until(lambda: len(d.jobs()) == 2)
    for command, status in (("results", 1), ("list", 0), ("wait", 1)):
        assert "have expired (4 succeeded)" in d.tpool(command, "l", status=status)[1]
    assert "5 succeeded, 1 failed; of those, expired: 4 succeeded" in d.tpool("batches")[0]


@pytest.mark.parametrize("command", ["wait", "list", "cancel", "retry", "clean", "hold", "release"])
def test_a_selection_of_nothing_is_not_silent(d, command):
    assert 'no pool "typo"' in d.start().tpool(command, "-p", "typo", status=1)[1]
    assert 'has the label "typo"' in d.tpool(command, "--label", "typo", status=1)[1]


def test_the_deepest_payload_can_be_listed(d):
    with d.start(handler_pool("cat")).connect() as c:
        for depth, ok in ((2046, False), (1999, True)):
            c.socket.sendall(b'{"op":"submit","pool":"h","hold":true,"payload":%s}\n' % (b"[" * depth + b"]" * depth))
            assert c.reply()["ok"] == ok
    d.tpool("list")
    d.ok("cancel", all=True)
