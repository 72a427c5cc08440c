"""The socket: framing, errors, and clients that misbehave."""
import json
import resource
import socket
import threading

import pytest

from harness import output_of, until

SUBMIT = b'{"op":"submit","argv":["true"],'
BAD_LINES = [
    (b"{nope", "bad_request", "invalid JSON"),
    (b"[1]", "bad_request", "object"),
    (b"{}", "bad_request", '"op"'),
    (b'{"op":"sumbit"}', "bad_request", '"submit"'),
    (b'{"op":"hello","x":1}', "bad_request", '"x"'),
    (b'{"op":"hello","op":"hello"}', "bad_request", "duplicate"),
    (b'{"op":"\xff"}', "bad_request", "invalid JSON"),
    (b'{"op":"show"}', "bad_request", '"id"'),
    (b'{"op":"show","id":"1"}', "bad_request", '"id"'),
    (b'{"op":"show","id":99}', "not_found", "99"),
    (b'{"op":"wait"}', "bad_request", "selector"),
    (b'{"op":"cancel","all":false}', "bad_request", "selector"),
    (b'{"op":"list","state":"done"}', "bad_request", "succeeded"),
    (b'{"op":"submit"}', "bad_request", "argv"),
    (b'{"op":"submit","argv":[]}', "bad_request", "argv"),
    (b'{"op":"submit","argv":["a\\u0000"]}', "bad_request", "NUL"),
    (b'{"op":"submit","payload":1}', "bad_request", "no handler"),
    (SUBMIT + b'"command":"x"}', "bad_request", "only one"),
    (SUBMIT + b'"timeout":-1}', "bad_request", "timeout"),
    (SUBMIT + b'"umask":"9"}', "bad_request", "octal"),
    (SUBMIT + b'"env":{"a=b":"c"}}', "bad_request", "env"),
    (SUBMIT + b'"stdin":{"base64":"!"}}', "bad_request", "stdin"),
    (SUBMIT + b'"pool":"none"}', "not_found", "none"),
    (SUBMIT + b'"after":[99]}', "not_found", "99"),
    (SUBMIT + b'"stdin":"' + b"x" * (2 << 20) + b'x"}', "too_large", "2 MiB"),
    (b'{"tag":"' + b"x" * (9 << 20) + b'"}', "too_large", "4 MiB"),
    (b"[" + b"{}," * 200000 + b"0]", "too_large", "200000"),
    (b"[" * 3000, "too_large", "2000"),
]


def test_each_bad_line_gets_its_cause_and_the_connection_goes_on(d):
    with d.start().connect() as c:
        for line, error, cause in BAD_LINES:
            c.socket.sendall(line + b"\n")
            reply = c.reply()
            assert (reply["ok"], reply["error"]) == (False, error), line[:60]
            assert cause in reply["message"]
        assert c.ok("hello")["protocol"] == 1
    assert d.jobs() == []


def test_lines_as_people_save_them(d):
    with d.start().connect() as c:
        c.socket.sendall(b'\xef\xbb\xbf{"op":"hello","tag":0.1}\r\n\r\n  \n\t{"op":"hello","tag":[null]}')
        c.socket.shutdown(socket.SHUT_WR)
        assert c.lines.readline().endswith(b'"tag":0.1}\n')
        assert c.read()["tag"] == [None]
        assert c.lines.read() == b""


def test_half_close_still_gets_the_job(d):
    request = json.dumps({"op": "submit", "command": "sleep 0.1; echo hi", "follow": True})
    lines = d.start().shell(f"echo '{request}' | socat -t 60 - UNIX-CONNECT:{d.socket}")
    reply, *events = map(json.loads, lines.splitlines())
    assert (reply["id"], output_of(events), events[-1]["job"]["state"]) == (1, b"hi\n", "succeeded")


def test_pipelined_requests_take_effect_and_are_answered_in_order(d):
    requests = [{"op": "defaults", "labels": ["x"], "hold": True}]
    requests += [{"op": "submit", "argv": ["true"] if n % 3 else []} for n in range(300)]
    requests += [{"op": "release", "label": "x"}, {"op": "wait", "label": "x"}]
    replies = d.start().pipeline([{**r, "tag": n} for n, r in enumerate(requests)])
    assert [r["tag"] for r in replies] == list(range(len(requests)))
    assert replies[-1]["counts"] == {"succeeded": 200}


def test_closing_keeps_submissions_and_withdraws_what_waits(d):
    gate = d.start().gate()
    with d.connect() as c:
        c.send({"op": "submit", "argv": gate.argv}, {"op": "wait", "all": True},
               {"op": "submit", "argv": ["true"]})
    until(d.jobs)
    assert d.ask("wait", all=True, timeout=0.05)["error"] == "timeout"
    gate.open()
    assert d.ok("wait", all=True)["counts"] == {"succeeded": 1}
    assert len(d.jobs()) == 1


def test_list_pages_and_filters(d):
    d.start().pipeline([{"op": "submit", "argv": ["true"], "hold": True, "labels": [f"l{n % 2}"]}
                        for n in range(1100)])
    page = d.ok("list", limit=5000)
    assert (len(page["jobs"]), page["more"]) == (1000, True)
    assert [j["id"] for j in d.jobs(label="l1", state="waiting")] == list(range(2, 1101, 2))
    assert d.jobs(label="' OR 1=1 --")  == [] and d.ask("list", pool="other")["error"] == "not_found"
    assert d.ok("cancel", ids=[])["count"] == 0
    assert d.ok("wait", ids=[]) == {"ok": True, "counts": {}, "jobs": []}


def test_events_show_every_state(d):
    with d.start().connect() as c:
        c.ok("events")
        d.submit(["true"], delay=0.2)
        c.event(lambda e: e.get("job", {}).get("finished_at"))
    assert [e["job"]["state"] for e in c.events] == ["waiting", "queued", "running", "succeeded"]


def test_a_key_makes_one_job_however_it_races(d):
    d.start("max = 1\nqueue = 0")
    request = {"op": "submit", "argv": d.gate().argv, "key": "k"}
    replies = []
    threads = [threading.Thread(target=lambda: replies.extend(d.pipeline([request] * 5))) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [r["id"] for r in replies] == [1] * 40
    assert sum(r.get("duplicate", False) for r in replies) == 39


def test_a_reader_that_stalls_holds_up_only_itself(d):
    with d.start().connect() as stalled:
        stalled.send({"op": "submit", "command": "head -c 20000000 /dev/zero", "follow": True})
        until(d.jobs)
        assert d.wait(1)["stdout_bytes"] == 20000000
        assert d.run(["true"])["state"] == "succeeded"
        stalled.event(lambda e: "job" in e)
    assert output_of(stalled.events) == bytes(20000000)


def test_five_thousand_connections(d):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < 11000:
        pytest.skip("the descriptor limit is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    gate = d.start().gate()
    d.submit(gate.argv)
    clients = [d.connect() for _ in range(5000)]
    for client in clients:
        client.send({"op": "wait", "ids": [1]})
    assert d.run(["true"])["state"] == "succeeded"
    gate.open()
    for client in clients:
        with client:
            assert client.reply()["counts"] == {"succeeded": 1}
