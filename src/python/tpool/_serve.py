"""A handler's side of tpoold-protocol(7)."""
from __future__ import annotations

import inspect
import io
import json
import os
import sys
import threading
import traceback
from typing import Any, BinaryIO, Callable, Optional

LINE_MAX = 4 << 20
ERROR_MAX = 1 << 16


def _plain(value: Any) -> Any:
    """For the numbers and arrays of NumPy and its kin."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is not JSON")
    return value.tolist()


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain).encode
_lock = threading.Lock()
_answers: Optional[BinaryIO] = None
_job = 0  # the one in hand


class Failure(Exception):
    """Fails the job with just this text."""


def _send(line: str) -> None:
    assert _answers
    _answers.write(line.encode() + b"\n")
    _answers.flush()


def progress(value: Any) -> None:
    """Tells how far the job in hand has got. Outside a job it does nothing."""
    with _lock:
        if _job:
            _send(_encode({"id": _job, "progress": value}))


def _answer(function: Callable[[Any], Any], job: dict[str, Any]) -> str:
    try:
        line = _encode({"id": job["id"], "result": function(job["payload"])})
        if len(line) >= LINE_MAX:
            raise Failure("the result is larger than 4 MiB")
        return line
    except Failure as failure:
        error = str(failure)
    except Exception as exception:
        traceback.print_exc()
        error = "".join(traceback.format_exception_only(type(exception), exception)).strip()
    return _encode({"id": job["id"], "error": error[:ERROR_MAX].encode(errors="replace").decode().replace("\0", "")})


def _awaiting(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    import asyncio  # It is slow to import, and few handlers need it.

    loop = asyncio.new_event_loop()
    return lambda payload: loop.run_until_complete(function(payload))


def serve(function: Callable[[Any], Any]) -> None:
    """Gives each job's payload to the function, whose result is the job's. An exception fails that job.
    What is printed goes to the job's log. It returns when there are no more jobs."""
    global _answers, _job

    if inspect.iscoroutinefunction(function):
        function = _awaiting(function)
    with open(os.dup(0), "rb") as jobs, open(os.dup(1), "wb") as _answers:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)
        # What was printed as the program loaded may lack its newline.
        _send('\n{"ready":true}')
        for request in jobs:
            job = json.loads(request)
            _job = job["id"]
            line = _answer(function, job)
            sys.stdout.flush()
            sys.stderr.flush()
            with _lock:
                _job = 0
                _send(line)
