"""A handler's life: loading, `tpool restart` and progress; and handlers of a user's own."""
import json
import subprocess

import pytest

from harness import ME, handler_pool, until

# It answers with its version, its pid and its cards, after running its payload as shell text.
HANDLER = r'''{load}
echo '{{"ready":true}}'
while read -r line; do
    id=$(printf %s "$line" | jq .id)
    eval "$(printf %s "$line" | jq -r .payload)"
    echo "{{\"id\":$id,\"result\":\"{version} $$ $CARDS\"}}"
done'''
MACHINE = "max = 8\n[machine]\ngpus = 0,1\ngpu_variable = CARDS\n"


def write(d, load="", version="old"):
    (d.dir / "handler").unlink(missing_ok=True)
    return d.program("handler", HANDLER.format(load=load, version=version))


def answer(d, **fields):
    return d.run(**{"pool": "h", "payload": "", **fields})["result"].split()


@pytest.mark.parametrize("ready", ["yes", "no"])
def test_loading_is_waiting_and_not_running(d, ready):
    gate = d.gate()
    d.start(handler_pool(write(d, gate.shell), ready=ready, timeout="2s", min=0))
    id = d.submit(pool="h", payload="")
    waited = d.run(["sleep", "2.2"])
    gate.open()
    job = d.wait(id)
    assert job["state"] == "succeeded" and job["started_at"] > waited["finished_at"]
    assert d.run(pool="h", payload="sleep 1000", timeout=0.1)["state"] == "timed_out" and answer(d)[0] == "old"


def test_a_handler_has_only_so_long_to_load(d):
    d.start(handler_pool("sleep 1000", ready="yes", start_timeout="0.1s") + handler_pool("sleep 1000", "mute", start_timeout="0.1s", timeout="0.1s"))
    until(lambda: "start_timeout" in (d.pool("h")["error"] or ""))
    assert d.run(pool="mute", payload=1)["state"] == "timed_out"


def test_no_job_waits_for_a_cold_handler_beside_a_warm_one(d):
    loading, work = d.gate(), d.gate()
    d.start(handler_pool(write(d, f"[ $TPOOL_SLOT = 0 ] || {loading.shell}"), ready="yes", min=1, max=4))
    pid = answer(d)[1]
    ids = [d.submit(pool="h", payload=work.shell) for _ in range(6)]
    until(lambda: d.pool("h")["workers"] == 4)
    assert d.states().count("running") == 1
    work.open()
    jobs = d.ok("wait", ids=ids)["jobs"]
    assert {job["result"].split()[1] for job in jobs} == {pid} and jobs == sorted(jobs, key=lambda job: job["started_at"])


@pytest.mark.parametrize("ready", ["yes", "no"])
def test_broken_code_is_refused_and_the_old_handlers_serve_on(d, ready):
    d.start(MACHINE + handler_pool(write(d), ready=ready, min=1, max=1, gpus=1))
    before = answer(d)
    write(d, "sleep 0.2; echo 'no module named typo' >&2; exit 1")
    assert "no module named typo" in d.tpool("restart", "h", status=1)[1]
    d.configure(MACHINE + handler_pool(f"{d.dir}/handler again", ready=ready, min=1, max=2, gpus=1))
    assert "no module named typo" in d.tpool("reload", status=1)[1]
    assert answer(d) == before and d.pool("h")["max"] == 1 and not d.pool("h")["error"]
    write(d, version="new")
    d.tpool("restart")
    assert answer(d)[0] == "new"
    write(d, "exit 1")
    d.tpool("restart", "--force")


@pytest.mark.skipif(ME != 0, reason="needs a second user")
def test_a_pools_user_may_restart_it(d):
    d.start(handler_pool(write(d)).replace("user = 0", "user = 42001"), socket_group=42000)
    d.tpool("restart", "h", user=42001, group=42000)
    d.tpool("restart", "h", user=42002, group=42000, status=1)


def test_progress_is_shown(d):
    gate = d.start(handler_pool(write(d))).gate()
    with d.connect() as events:
        events.ok("events")
        tell = 'echo "{{\\"id\\":$id,\\"progress\\":\\"{}\\"}}"'.format
        follower = d.popen("run", "-p", "h", "--payload", json.dumps(f"{tell('1 of 2')}; {gate.shell}; {tell('x' * 1000)}"))
        assert events.event(lambda event: event["event"] == "progress")["progress"] == "1 of 2"
    until(lambda: "1 of 2" in d.tpool("show", 1)[0] and "1 of 2" in d.tpool("list")[0])
    gate.open()
    assert b"xxx..." in follower.communicate()[1] and follower.returncode == 0 and d.show(1)["progress"].endswith("xxx...")


def test_a_batch_has_warm_workers_of_its_own(d):
    write(d, "echo a banner")
    d.start(MACHINE, tick="1s")
    lines = d.tpool("map", "--handler", "./handler", "--gpus", 1, input="sleep 0.02\n" * 30)[0].splitlines()
    assert len(lines) == 30 and len(set(lines)) == 2 and {line[-2] for line in lines} == {"0", "1"}
    write(d, version="new")
    assert d.tpool("map", "--handler", "./handler", "--gpus", 2, input=":\n")[0].startswith('"new')
    assert {job["pool"] for job in d.jobs()} == {"default"} and d.run(["true"], gpus=2)["state"] == "succeeded"


def test_a_users_own_handlers_outlive_a_restart_and_then_go(d):
    gate = d.start(MACHINE).gate()
    fields = {"handler": str(write(d)), "gpus": 1, "payload": gate.shell}
    ids = [d.submit(**fields) for _ in range(5)]
    until(lambda: d.states().count("running") == 2)
    d.kill()
    assert "2 warm, 2 busy, 3 queued" in d.start().tpool("status")[0]
    gate.open()
    assert {(job["state"], job["attempt"]) for job in d.ok("wait", ids=ids)["jobs"]} == {("succeeded", 1)}
    until(lambda: not d.ok("status")["own_pools"] and not d.threads("default")[2:])
    d.ok("retry", ids=ids[:1])
    assert d.wait(ids[0])["state"] == "succeeded"


def test_an_own_handler_that_cannot_start_fails_its_jobs_with_its_error(d):
    write(d, "echo 'no module named typo' >&2; exit 1")
    assert "no module named typo" in d.start(tick="1s").tpool("map", "--label", "b", "--handler", "./handler", input=":\n:\n", status=1)[1]
    write(d)
    d.tpool("retry", "--label", "b")
    d.tpool("wait", "--label", "b")


def test_own_handlers_keep_to_the_rules_of_the_pool_that_they_name(d):
    gate = d.start(f"max_timeout = 1h\n{MACHINE}[user]\nmax_gpus = 1\n[pool far]\nlauncher = env").gate()
    fields = {"handler": str(write(d)), "payload": gate.shell}
    assert [d.ask("submit", **fields | more).get("error") for more in ({"timeout": 7200}, {"gpus": 2}, {"pool": "far"}, {"memory": "auto"})] == [
        "too_large", "too_large", "denied", "bad_request"]
    assert d.ask("submit", handler="cat", argv=["true"])["error"] == "bad_request"
    assert [d.ok("submit", gpus=1, **fields)["state"] for _ in range(2)] == ["running", "queued"]
    for stop, go in ("pause", "resume"), ("drain", "undrain"):
        d.ok(stop)
        reply = d.ok("submit", **fields | {"payload": ""})
        assert reply["state"] == "queued" and stop in reply["reason"]
        d.ok(go)
        assert d.wait(reply["id"])["state"] == "succeeded"
    assert [d.ask("submit", hold=True, set_env={"N": str(n)}, **fields).get("error") for n in range(16)] == [None] * 15 + ["quota"]


def test_an_own_handler_never_runs_as_a_user_that_its_pool_has_been_given_since(d):
    id = d.start("[pool h]").submit(pool="h", handler=str(write(d)), payload="", hold=True)
    d.reload(handler_pool("cat", min=0))
    assert not d.ask("release", ids=[id]).get("count") and "it will fail" in d.show(id)["reason"]


def test_restart_picks_up_new_code_and_drops_no_job(d):
    def write(version):
        d.program("new", f'while read -r line; do {gate.shell}; echo "${{line%%,*}},\\"result\\":\\"{version} $MODEL $PWD\\"}}"; done').rename(d.dir / "handler")
    gate = d.gate()
    write("old")
    d.start(handler_pool(d.dir / "handler", min=2, max=2, env="A=1 MODEL='very small' ; a comment", cwd="/usr"), tick="1h")
    ids = [d.submit(pool="h", payload=n) for n in range(6)]
    until(lambda: subprocess.getoutput(f"pgrep -cfx '{gate.shell}'") == "2")
    write("new")
    d.tpool("restart")
    gate.open()
    assert [d.wait(id)["result"] for id in ids] == ["old very small /usr"] * 2 + ["new very small /usr"] * 4
    assert "no handler" in d.tpool("restart", "default", status=1)[1]
