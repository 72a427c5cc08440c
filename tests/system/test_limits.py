"""Retention, quotas, and a machine that runs out of things."""
import os
import resource
import sqlite3
import subprocess

import pytest

from harness import fill, ME, SANITIZED, output_of, until


def test_old_jobs_go_and_ids_are_never_reused(d):
    d.start(max_finished=3).pipeline([{"op": "submit", "command": "echo x", "env": {"N": str(n)}} for n in range(20)])
    until(lambda: d.states() == ["succeeded"] * 3 and len(os.listdir(d.state / "output")) == 3)
    d.reload(keep_finished="10ms")
    until(lambda: not d.jobs() and not os.listdir(d.state / "output") and not os.listdir(d.state / "trash"))
    d.stop()
    assert d.start().submit(["true"]) == 21


def test_the_oldest_output_goes_first(d):
    d.start(max_total_output="25K")
    for _ in range(4):
        d.run("head -c 10240 /dev/zero")
    until(lambda: [job["output_deleted"] for job in d.jobs()] == [True, True, False, False])
    assert "deleted" in d.tpool("log", 1, status=1)[1] and len(d.output(4)) == 10240


def test_a_waiting_client_still_gets_its_result(d):
    gate = d.start(max_finished=0).gate()
    with d.connect() as c:
        c.ok("submit", command=f"{gate.shell}; head -c 3000000 /dev/zero", follow=True)
        gate.open()
        until(lambda: d.states() == ["succeeded"])
        assert d.ok("clean", all=True)["count"] == 1
        assert d.tpool("map", "-k", "echo", input="a\nb\n")[0] == "a\nb\n"
        c.event(lambda e: "job" in e)
    assert len(output_of(c.events)) == 3000000
    until(lambda: not d.jobs())


def test_clients_that_read_no_replies_share_one_allowance(d):
    """Each asks for 6 MiB, and then submits a job. Three may leave that much unread, and ten may not."""
    id = d.start().submit("#" * (120 << 10), hold=True)
    requests = [*[{"op": "show", "id": id}] * 52, {"op": "submit", "argv": ["true"], "hold": True}]
    clients = [d.connect() for _ in range(10)]

    def submitted():
        return len(d.ok("list", ids_only=True)["ids"]) - 1

    for client in clients[:3]:
        client.send(*requests)
    until(lambda: submitted() == 3)
    for client in clients[3:]:
        client.send(*requests)
    # Clients take turns, so the others have had as many.
    assert all(d.ok("show", id=id) for _ in range(2 * len(requests))) and submitted() <= 4
    for client in clients[:7]:
        with client:
            assert all(client.reply()["ok"] for _ in requests)
    # The rest have read nothing, so only the others' reading lets them go on.
    until(lambda: submitted() == 10)


def test_quotas(d):
    d.start(max_jobs_per_user=2, max_total_input="1M")
    request = {"op": "submit", "argv": ["true"], "hold": True}
    assert [r.get("error") for r in d.pipeline([request] * 3)] == [None, None, "quota"]
    d.ok("cancel", all=True)
    big = d.submit(["true"], stdin="x" * (1 << 20), hold=True)
    assert "max_total_input" in d.ask(**request)["message"]
    d.ok("cancel", ids=[big])
    until(lambda: d.ask(**request)["ok"])


@pytest.mark.parametrize("leaving", [1 << 20, 0])
def test_a_full_disk_refuses_loses_nothing_and_heals(d, small_disk, leaving):
    gate = d.start("max = 1\nqueue = 1\nwhen_full = discard-oldest").gate()
    d.started(f"{gate.shell}; echo dropped; exit 5")
    d.submit(["true"])
    # Without a reader, the store might find room by reusing its log.
    reader = sqlite3.connect(d.state / "tpoold.db")
    reader.execute("BEGIN").execute("SELECT count(*) FROM jobs")
    fill(small_disk, leaving)
    assert d.ask("submit", argv=["true"])["error"] == "storage"
    gate.open()
    if leaving:
        d.wait(1)
    else:
        until(lambda: d.ok("status")["storage_error"] and d.pool()["busy"] == 0)
    reader.close()
    small_disk.unlink()
    assert (d.wait(1)["exit_code"], d.show(1)["truncated"], d.wait(2)["state"]) == (5, True, "succeeded")
    assert d.output(d.run("echo healed")["id"]) == b"healed\n"


def test_a_read_only_state_directory(d, small_disk):
    gate = d.start().gate()
    d.started(gate.shell)
    subprocess.run(["chattr", "+i", d.state], check=True)
    assert "not writable" in d.ask("submit", argv=["true"])["message"]
    gate.open()
    assert d.wait(1)["state"] == "succeeded"
    subprocess.run(["chattr", "-i", d.state], check=True)
    assert d.run(["true"])["state"] == "succeeded"


@pytest.mark.skipif(SANITIZED, reason="sanitizers need descriptors of their own")
def test_exhausted_descriptors(d):
    with d.start().connect() as c:
        c.ok("hello")
        limits = resource.prlimit(d.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(d.process.pid, resource.RLIMIT_NOFILE, (7, limits[1]))
        id = c.ok("submit", argv=["true"])["id"]
        late = d.connect()
        until(lambda: "Too many open files" in (c.ok("status")["pools"][0]["error"] or ""))
        until(lambda: "cannot accept" in d.log())
        resource.prlimit(d.process.pid, resource.RLIMIT_NOFILE, limits)
        assert late.ok("wait", ids=[id])["counts"] == {"succeeded": 1}
    assert d.log().count("cannot accept") == d.log().count("stay queued") == 1


@pytest.mark.skipif(ME != 0, reason="needs root, for a user whose processes can be counted")
@pytest.mark.skipif(SANITIZED, reason="a sanitizer's own threads spoil the count")
@pytest.mark.parametrize("spare", [0, 1, 2], ids=["thread", "runner", "job"])
def test_exhausted_pids(d, spare):
    from test_users import as_user, public_programs
    uid = 3_000_000 + os.getpid() * 4 + spare
    d.build = public_programs(d)
    d.configure("min = 0").spawn(user=uid, group=uid, extra_groups=[])

    def limit(value):
        for pid in subprocess.check_output(["pgrep", "-u", str(uid), "tpoold"], text=True).split():
            subprocess.run(["prlimit", f"--pid={pid}", f"--nproc={value}:"], user=uid, group=uid)

    until(lambda: "listening" in d.log())
    with as_user(d, uid) as c:
        limit(len(os.listdir(f"/proc/{d.process.pid}/task")) + spare)
        id = c.ok("submit", argv=["true"])["id"]
        until(lambda: "temporarily unavailable" in (c.ok("status")["pools"][0]["error"] or ""))
        limit(100)
        assert c.ok("wait", ids=[id])["jobs"][0]["attempt"] == 1
        assert c.ok("show", id=id)["job"]["state"] == "succeeded"
    assert d.stop() == 0


def test_successes_expire_first_and_a_key_outlasts_them(d):
    d.start("max = 1", max_finished=3).run("false")
    mail = dict(command="echo sent >> mails", key="mail", cwd=str(d.dir))
    d.run(**mail)
    d.pipeline([{"op": "submit", "argv": ["true"]}] * 20)
    d.ok("wait", all=True)
    until(lambda: [job["id"] for job in d.jobs() if not job["expired"]] == [1, 21, 22])
    assert d.run(**mail)["id"] == 2 and (d.dir / "mails").read_text() == "sent\n"
