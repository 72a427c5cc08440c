"""Warm handlers: their answers, and their failures."""
import json
import os
import pathlib
import re
import signal

import pytest

from harness import ME, ROOT, alive, handler_pool, open_files, stat_fields, until

MOODY = """
import json, os, sys, time
print(os.getpid(), file=open(sys.argv[1], "a"), flush=True)
for line in sys.stdin:
    job = json.loads(line)
    exec(job["payload"])
    print(json.dumps({"id": job["id"], "result": os.getpid()}), flush=True)
"""


def moody(d, **keys):
    (d.dir / "moody.py").write_text(MOODY)
    (d.dir / "starts").touch()
    return handler_pool(f"exec python3 {d.dir}/moody.py {d.dir}/starts", **{"max": 1, **keys})


def starts(d):
    return [int(pid) for pid in (d.dir / "starts").read_text().split()]


def call(d, payload="", **fields):
    return d.run(pool="h", payload=payload, **fields)


def test_the_examples(d):
    d.start(handler_pool(ROOT / "examples/handler.py", "py") + handler_pool(ROOT / "examples/handler.sh", "sh")
            + handler_pool(d.build / "tests/echo-handler", "c"))
    assert json.loads(d.tpool("run", "-p", "py", "--payload", '{"numbers":[1,3]}')[0]) == {"mean": 2, "spread": 1}
    assert "KeyError" in d.tpool("run", "-p", "py", "--payload", "{}", status=125)[1]
    assert d.run(pool="sh", payload=str(d.conf))["result"] == d.conf.stat().st_size
    lines = ['0.1', 'null', '"a\\u0000é"', '9223372036854775807', json.dumps("x" * 500000)] + [str(n) for n in range(500)]
    out, err = d.tpool("map", "-kp", "c", input="\n".join(lines) + "\n{broken\n", status=1)
    assert out.splitlines() == lines and "item 506 was not run: invalid JSON" in err
    until(lambda: not list(d.state.glob("output/*.answer")))
    assert d.ask("submit", pool="c", argv=["true"])["error"] == "bad_request"


def test_a_handler_knows_the_attempt_and_can_make_a_failure_final(d):
    d.start(moody(d, retries=5) + handler_pool(ROOT / "examples/handler.sh", "sh", retries=5))
    job = d.run(pool="sh", payload=str(d.dir / "none"), retry_delay=0)
    assert (job["state"], job["attempt"]) == ("failed", 3)

    gate = d.gate()
    id = d.submit(pool="h", payload=f"open({str(d.dir / 'called')!r}, 'w'); os.system({gate.shell!r});"
                  " print(json.dumps({'id': job['id'], 'error': 'no', 'final': True}), flush=True); sys.exit()")
    until((d.dir / "called").exists)
    runner = int(stat_fields(starts(d)[0])[1])
    until(lambda: d.show(id)["pid"] == starts(d)[0])
    d.kill()
    gate.open()
    until(lambda: not alive(runner))
    job = d.start().wait(id)
    assert (job["state"], job["error"], job["attempt"]) == ("failed", "no", 1)


def test_handlers_start_ahead_of_need_and_end_with_their_workers(d):
    gate = d.start(moody(d, min=2, max=4)).gate()
    until(lambda: len(starts(d)) == 2)
    for _ in range(3):
        d.submit(pool="h", payload=f"os.system({gate.shell!r})")
    until(lambda: len(starts(d)) == 4)
    gate.open()
    d.ok("set", pool="h", values={"keep_alive": "10ms"})
    until(lambda: sum(map(alive, starts(d))) == 2)


def test_a_handler_is_kept_until_it_is_worn_or_changed(d):
    d.start(moody(d, max_jobs_per_worker=2))
    pids = [call(d)["result"] for _ in range(3)]
    assert pids[0] == pids[1] != pids[2]
    d.reload(moody(d).replace("/starts", "/starts again"))
    assert call(d)["result"] != pids[2]


def test_stderr_is_the_jobs_and_the_environment_is_the_pools(d):
    d.start(moody(d))
    for word in ("one", "two"):
        job = call(d, f"print({word!r}, os.environ.get('MINE'), file=sys.stderr)", env={"MINE": "1"})
        assert d.output(job["id"], "stderr") == f"{word} None\n".encode()


@pytest.mark.parametrize("payload, state, reason", [
    ("os._exit(3)", "failed", "exited with code 3"),
    ("os.abort()", "failed", "signal 6"),
    ("time.sleep(600)", "timed_out", "did not answer"),
    ("print('hello')", "failed", "it begins: hello"),
    ("job['id'] = 0", "failed", '"id" is not'),
    ("print('x' * 5000000)", "failed", "longer than 4 MiB"),
    ("os.close(1); time.sleep(600)", "failed", "closed its output"),
])
def test_a_bad_handler_fails_one_job_and_is_replaced(d, payload, state, reason):
    first = call(d.start(moody(d)))["result"]
    job = call(d, payload, **({"timeout": 0.3} if state == "timed_out" else {}))
    assert job["state"] == state and reason in job["error"]
    assert call(d)["result"] != first and not alive(first)


def test_a_handler_that_dies_between_jobs_costs_none(d):
    os.kill(pid := call(d.start(moody(d)))["result"], signal.SIGKILL)
    until(lambda: not alive(pid))
    assert call(d)["state"] == "succeeded"


def test_a_handler_that_cannot_start_keeps_its_queue(d):
    d.start(handler_pool(d.dir / "later", max=2))
    until(lambda: "not found" in (d.pool("h")["error"] or ""))
    d.pipeline([{"op": "submit", "pool": "h", "payload": n} for n in range(20)])
    assert "failing" in d.tpool("status")[0]
    (d.dir / "later").symlink_to(d.build / "tests/echo-handler")
    assert d.ok("wait", all=True)["counts"] == {"succeeded": 20}
    assert {job["attempt"] for job in d.jobs()} == {1}


def test_cancel_retry_and_a_restart(d):
    gate = d.start(moody(d)).gate()
    hung = d.submit(pool="h", payload="time.sleep(600)")
    d.ok("cancel", ids=[hung])
    flaky = d.submit(pool="h", retries=1, retry_delay=0, after_any=[hung],
                     payload=f"os.path.exists('{d.dir}/x') or (os.mkdir('{d.dir}/x'), os._exit(1)); "
                             f"os.mkdir('{d.dir}/y'); os.system({gate.shell!r})")
    until((d.dir / "y").exists)
    d.kill()
    d.start()
    gate.open()
    assert (d.wait(hung)["state"], d.wait(flaky)["attempt"]) == ("cancelled", 2)
    assert d.show(flaky)["result"] in starts(d)


def test_a_brief_record_has_the_result_and_a_failure_has_it_all(d):
    d.start(moody(d))
    with d.connect() as c:
        request = {"op": "submit", "pool": "h", "follow": True, "follow_brief": True}
        c.pipeline([{**request, "payload": ""}] * 200 + [{**request, "payload": "sys.exit(3)"}])
        assert c.event(lambda e: e["job"]["id"] == 201)["job"]["exit_code"] == 3
    assert [e["job"] for e in c.events[:200]] == [{"id": id, "state": "succeeded", "attempt": 1, "result": starts(d)[0]} for id in range(1, 201)]


def as_nobody(d):
    pool = moody(d).replace(f"user = {ME}", "user = nobody").replace("exec python3", "exec /usr/bin/python3")
    (d.dir / "starts").chmod(0o666)
    return d.start(pool)


def parser_beside(handler):
    runner = stat_fields(handler)[1]
    [pid] = set(map(int, pathlib.Path(f"/proc/{runner}/task/{runner}/children").read_text().split())) - {handler}
    return pid


@pytest.mark.skipif(ME != 0, reason="tests with other users need root")
def test_another_users_answers_are_parsed_with_that_users_rights(d):
    handler = call(as_nobody(d))["result"]
    parser = parser_beside(handler)
    rights = [re.findall(r"^(?:Uid|Gid|Groups|CapPrm):.*", pathlib.Path(f"/proc/{pid}/status").read_text(), re.M) for pid in (parser, handler)]
    assert rights[0] == rights[1] and sorted(name[:7] for name in open_files(parser)) == ["/dev/nu", "/dev/nu", "socket:"]
    assert call(d, f"assert not os.access('/proc/{parser}/mem', os.R_OK)")["result"] == handler

    os.kill(parser, signal.SIGSTOP)
    assert call(d, timeout=0.3)["state"] == "timed_out"
    until(lambda: not alive(parser))
    handler = call(d)["result"]
    os.kill(parser := parser_beside(handler), signal.SIGKILL)
    until(lambda: not stat_fields(parser))
    assert call(d)["result"] == handler
    assert "has died" in call(d, f"os.kill({parser_beside(handler)}, 9)")["error"]


@pytest.mark.skipif(ME != 0, reason="tests with other users need root")
def test_another_users_handler_gets_the_same_verdicts(d):
    def last_answer(members):
        return call(d, f"print(json.dumps(dict(id=job['id'], {members})), flush=True); os._exit(0)")
    as_nobody(d)
    assert last_answer("result=['é\\0' * 300000]")["result"] == ["é\0" * 300000]
    assert last_answer("error='two\\nlines'")["error"] == "two\nlines"
    assert "it begins: a\\x00b" in call(d, "print('a\\0b')")["error"]
    assert "longer than 4 MiB" in call(d, "print('x' * 5000000)")["error"]
    assert "exited with code 3" in call(d, "os._exit(3)")["error"]


@pytest.mark.parametrize("damage, state", [(0, "succeeded"), (1, "lost")])
def test_a_long_answer_that_waits_for_the_daemon_has_to_be_whole(d, damage, state):
    gate = d.start(moody(d)).gate()
    d.submit(pool="h", payload=f"os.mkdir('{d.dir}/began'); os.system({gate.shell!r}); os.getpid = lambda: 'x' * 999")
    until((d.dir / "began").exists)
    d.kill()
    gate.open()
    until(lambda: not alive(starts(d)[0]))
    (d.state / "output/1.1.answer").write_text(json.dumps("x" * (999 - damage)))
    assert d.start().wait(1)["state"] == state


def test_a_payload_with_input_is_refused(d):
    d.start(handler_pool(d.build / "tests/echo-handler"))
    assert "input" in d.tpool("submit", "-p", "h", "--payload", "1", "--stdin", "-", input="x", status=1)[1]


def test_a_handlers_cpu_time_is_its_own(d):
    busy = d.program("h", """read -r line; i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; echo '{"id":1,"result":0}'; read -r line""")
    assert d.start(handler_pool(busy, max=1)).run(pool="h", payload=0)["cpu_user"] > 0.02
