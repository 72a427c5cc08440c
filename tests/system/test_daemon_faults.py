"""Makes each allocation, write, sync, spawn and thread creation fail in turn, on the main path."""
import os
import shutil

import pytest

from harness import SANITIZED, Daemon, handler_pool, until

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitizer has to be the first library")

# Every call is failed unless a kind has more than this; then they are sampled evenly.
TRIALS = int(os.environ.get("TPOOLD_FAULT_TRIALS", 100))


def exercise(directory, program, kind, turn):
    """Runs two commands and a handler's job with one call failing. Returns how many such calls there were."""
    directory.mkdir()
    (directory / "handler").write_text("""while read -r line; do id=${line#*:}; id=${id%%,*}; echo $id >> "$1"
                                          echo note >&2; echo "{\\"id\\":$id,\\"result\\":[1]}"; done""")
    d = Daemon(directory).configure("min = 1\nmax = 2\n" + handler_pool(f"sh {directory}/handler {directory}/runs"))
    counter = directory / "counter"
    counter.write_bytes(bytes(8))
    d.spawn(env={"LD_PRELOAD": str(d.build / "tests/libfaults.so"), "FAULT_PROGRAM": program, "FAULT_KIND": kind,
                 "FAULT_TURN": str(turn), "FAULT_COUNTER": str(counter)})

    def insist(op, **fields):
        """A refusal must be clear, and an exit must be one that a restart puts right."""
        def attempt():
            if d.process.poll() is not None:
                assert d.process.returncode in (1, 71, 78) and d.log().strip(), (turn, d.process.returncode, d.log())
                d.spawn()
            try:
                reply = d.ask(op, **fields)
            except OSError:
                return None
            assert reply["ok"] or reply["error"] in ("storage", "timeout"), (turn, reply)
            return reply["ok"] and reply
        return until(attempt, f"{op} after fault {turn}")

    command = f"echo $TPOOL_JOB_ID >> {directory}/runs; echo out; exit 3"
    first = insist("submit", command=command, key="a", env={"A": "b"})["id"]
    second = insist("submit", command=command, key="b", after_any=[first])["id"]
    third = insist("submit", pool="h", payload=0, key="c", after_any=[second])["id"]
    jobs = insist("wait", ids=[first, second, third], timeout=0.5)["jobs"]
    insist("log", id=first)
    d.kill()
    count = int.from_bytes(counter.read_bytes(), "little")
    results = [(job["state"], job["exit_code"], job["result"]) for job in jobs]
    assert results == [("failed", 3, None), ("failed", 3, None), ("succeeded", None, [1])], (turn, jobs)
    assert (directory / "runs").read_text().split() == [str(first), str(second), str(third)], turn
    shutil.rmtree(directory, ignore_errors=True)
    return count


# The runners' few allocations would slip through a sample of the daemon's many.
@pytest.mark.parametrize("program, kind", [
    ("tpoold-runner", "allocation"), *(("tpoold", kind) for kind in ("allocation", "write", "sync", "spawn", "thread"))])
def test_a_failing_call_never_loses_or_doubles_a_job(d, program, kind):
    calls = exercise(d.dir / "count", program, kind, 0)
    assert calls > 0
    turns = range(1, calls + 1, -(-calls // TRIALS))
    print(f"{kind}: failing {len(turns)} of {calls} calls")
    fired = [turn for turn in turns if exercise(d.dir / str(turn), program, kind, turn) >= turn]
    # How many calls a run makes depends on timing, so the last turns may not come.
    assert fired[:len(turns) // 2 + 1] == list(turns[:len(turns) // 2 + 1])
