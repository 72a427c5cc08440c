from __future__ import annotations

import atexit
import codecs
import collections
import concurrent.futures
import contextlib
import itertools
import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from typing import Any, Callable, Iterable, Iterator, Optional, TypeVar, Union

from . import _fields, _pickles
from ._errors import Error, JobFailed
from ._follow import Follower, Session
from ._link import RECONNECT_PATIENCE, Link, Message
from ._worker import RAISED, STDOUT_BEGINS, STDOUT_ENDS

T = TypeVar("T")

# Beside one call for each worker, the daemon is given as many of a function as have ended in so many seconds. The rest can still be cancelled.
WINDOW_TIME = 0.05
WINDOW_MAX = 1000

_open: set[Executor] = set()


class RemoteTraceback(Exception):
    def __str__(self) -> str:
        return f'\n"""\n{self.args[0]}"""'


def _python(module: str, *arguments: str) -> str:
    """Shell text that calls a function of this package, with the modules that this program can import."""
    code = f"import sys; sys.path[:] = {[os.path.abspath(path) for path in sys.path]!r}; import {module.rpartition('.')[0]}; {module}(*{arguments!r})"
    return "exec " + shlex.join([sys.executable, "-c", code])


def _call_each(function: Callable[..., T], chunk: list[tuple[Any, ...]]) -> list[T]:
    return [function(*arguments) for arguments in chunk]


def _tidy_up(socket: str, label: str, directory: str) -> None:
    """For a program that has died."""
    for _ in range(RECONNECT_PATIENCE):
        try:
            link = Link(socket, list, lambda event: None, lambda error: None)
        except Error:
            time.sleep(1)
            continue
        with contextlib.suppress(Error):
            link.call({"op": "cancel", "label": label})
        break
    shutil.rmtree(directory, ignore_errors=True)


class _Call(Follower):
    def __init__(self, executor: Executor, number: int, name: str) -> None:
        self.executor, self.number, self.name = executor, number, name
        self.text: Optional[str] = None
        self.future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self.is_stdout = False
        self.decoder: Optional[codecs.IncrementalDecoder] = None

    @property
    def path(self) -> str:
        return f"{self.executor._directory}/{self.number}"

    def wrote(self, stream: str, data: bytes, is_new_attempt: bool) -> None:
        self.decoder = self.decoder or codecs.getincrementaldecoder("utf-8")("replace")
        for piece in re.split(b"([%s%s])" % (STDOUT_BEGINS, STDOUT_ENDS), data):
            if piece in (STDOUT_BEGINS, STDOUT_ENDS):
                self.is_stdout = piece == STDOUT_BEGINS
            elif piece:
                with contextlib.suppress(OSError, ValueError):
                    print(self.decoder.decode(piece), end="", file=sys.stdout if self.is_stdout else sys.stderr, flush=True)

    def exception_of(self, record: Message) -> BaseException:
        exception: BaseException = JobFailed(record)
        if (record["error"] or "").startswith(RAISED):
            with _pickles.open_own(self.path + "-exception") as file:
                trace = pickle.load(file)
                with contextlib.suppress(Exception):
                    exception = pickle.load(file)
            exception.__cause__ = RemoteTraceback(trace)
        return exception

    def ended(self, outcome: Union[Message, Error]) -> None:
        result = failure = None
        is_plain = False
        try:
            if isinstance(outcome, Error):
                raise outcome
            if outcome["state"] == "succeeded":
                is_plain = self.text is not None and outcome["result"] is not None and outcome["attempt"] == 1
                result = _pickles.load(outcome["result"], self.path + "-result")
            else:
                failure = self.exception_of(outcome)
        except BaseException as error:
            failure = error
        for end in () if is_plain else ("", "-result", "-exception"):
            _pickles.remove(self.path + end)
        if failure is None:
            self.future.set_result(result)
        else:
            self.future.set_exception(failure)
        self.executor._note_end(self.name)


class Executor(concurrent.futures.Executor):
    """Runs calls on warm workers of your own. Each worker reserves the `cpus`, `memory` and `gpus` that are given.
    `timeout` and `retries` are for each call. Other job fields may be given too, such as `pool` or `priority`."""

    def __init__(self, max_workers: Optional[int] = None, *, initializer: Optional[Callable[..., object]] = None,
                 initargs: Iterable[Any] = (), socket: Optional[str] = None, **fields: Any) -> None:
        if max_workers is not None and max_workers <= 0:
            raise ValueError("max_workers must be greater than 0")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        self._lock = threading.Lock()
        self._sending = threading.local()
        self._numbers = itertools.count()
        self._pending: collections.deque[_Call] = collections.deque()
        self._in_flight = 0
        self._recent_ends: collections.deque[float] = collections.deque(maxlen=WINDOW_MAX)
        self._recent_name = ""
        self._is_shut_down = self._is_closing = False
        self._is_closed = threading.Event()
        with contextlib.ExitStack() as undo:
            self._directory = tempfile.mkdtemp(prefix="tpool-")
            undo.callback(shutil.rmtree, self._directory, ignore_errors=True)
            if initializer:
                _pickles.dump((initializer, tuple(initargs)), f"{self._directory}/initializer", to_worker=True, in_file=True)
            self._label = "python-" + os.urandom(6).hex()
            fields["set_env"] = {**fields.pop("env", {}), **fields.get("set_env", {})} or None
            fields = _fields.convert({**_fields.context(), "retries": 0, **fields, "labels": [*fields.get("labels", ()), self._label],
                                      "handler": _python("tpool._worker.main", self._directory), "follow_brief": True})
            opening = [{"op": "defaults", **fields}]
            self._session = Session(socket, opening)
            undo.callback(self._session.link.close)
            self._max_workers = self._open_pool(opening[0], max_workers)
            # Its input ends when this process does, however that comes about.
            self._mourner = subprocess.Popen(
                ["/bin/sh", "-c", "trap '' HUP INT TERM; read -r done || " + _python("tpool._executor._tidy_up", self._session.link.path, self._label, self._directory)],
                stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)
            undo.pop_all()
        _open.add(self)

    def _open_pool(self, defaults: Message, max_workers: Optional[int]) -> int:
        call = self._session.link.call
        call(defaults)
        call({"op": "submit", "payload": None, "dry_run": True})
        if max_workers:
            call({"op": "limit", "label": self._label, "most": max_workers, "for_batch": True})
            return max_workers
        return int(max(pool["max"] for pool in call({"op": "status"})["pools"] if pool["name"].lower() == defaults.get("pool", "default").lower()))

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[T]:
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")
        call = _Call(self, next(self._numbers), str(getattr(fn, "__name__", type(fn).__name__))[:100])
        try:
            call.text = _pickles.dump((fn, args, kwargs), call.path, to_worker=True)
        except Exception as error:
            call.future.set_exception(error)
            return call.future
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._pending.append(call)
        self._send_more()
        return call.future

    def map(self, fn: Callable[..., T], *iterables: Iterable[Any], timeout: Optional[float] = None, chunksize: int = 1, **options: Any) -> Iterator[T]:
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        if chunksize == 1:
            return super().map(fn, *iterables, timeout=timeout, **options)
        calls = zip(*iterables)
        chunks = iter(lambda: list(itertools.islice(calls, chunksize)), [])
        results = super().map(_call_each, itertools.repeat(fn), chunks, timeout=timeout, **options)
        return (result for chunk in results for result in chunk)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            was_shut_down, self._is_shut_down = self._is_shut_down, True
            cancelled = list(self._pending) if cancel_futures else []
        for call in cancelled:
            call.future.cancel()
        if not was_shut_down or cancelled:
            self._send_more()
        if wait and threading.current_thread() is not self._session.link.thread:
            self._is_closed.wait()

    def terminate_workers(self) -> None:
        """Shuts it down, and also cancels the calls that have begun."""
        self.shutdown(wait=False, cancel_futures=True)
        self._session.link.ask({"op": "cancel", "label": self._label}, lambda reply: None)

    def __exit__(self, kind: Optional[type[BaseException]], *rest: object) -> None:
        """Ctrl-C does not reach the workers by itself."""
        try:
            if kind is not KeyboardInterrupt:
                self.shutdown()
        finally:
            if not self._is_closed.is_set():
                self.terminate_workers()

    def _note_end(self, name: str) -> None:
        with self._lock:
            if name != self._recent_name:
                self._recent_name = name
                self._recent_ends.clear()
            self._in_flight -= 1
            self._recent_ends.append(time.monotonic())
        self._send_more()

    def _take_next(self) -> Optional[_Call]:
        while self._recent_ends and self._recent_ends[0] < time.monotonic() - WINDOW_TIME:
            self._recent_ends.popleft()
        while self._pending:
            call = self._pending[0]
            if self._in_flight > self._max_workers + len(self._recent_ends) * (call.name == self._recent_name) and not call.future.cancelled():
                break
            self._pending.popleft()
            if call.future.set_running_or_notify_cancel():
                self._in_flight += 1
                return call
            _pickles.remove(call.path)
        return None

    def _send_more(self) -> None:
        """A link that has ended answers at once, and so calls this again for each call that is pending."""
        if getattr(self._sending, "is_on", False):
            return
        self._sending.is_on = True
        try:
            self._send_window()
        finally:
            self._sending.is_on = False

    def _send_window(self) -> None:
        while True:
            with self._lock:
                call = self._take_next()
                is_over = self._is_shut_down and not call and not self._in_flight and not self._is_closing
                self._is_closing |= is_over
            if not call:
                break
            self._session.submit({"name": call.name, "payload": {"number": call.number, "pickle": call.text}}, call)
        if is_over:
            self._session.link.ask({"op": "restart", "own": True}, lambda reply: self._close())

    def _close(self) -> None:
        self._session.link.close()
        self._mourner.communicate(b"\n")
        shutil.rmtree(self._directory, ignore_errors=True)
        _open.discard(self)
        self._is_closed.set()


def _disown() -> None:
    """A forked child has no use for them, and would keep their mourners waiting."""
    while _open:
        pipe = _open.pop()._mourner.stdin
        if pipe:
            pipe.close()


os.register_at_fork(after_in_child=_disown)


@atexit.register
def _finish_calls() -> None:
    """After Ctrl-C nobody wants the results, and the mourners cancel the calls."""
    for executor in list(_open):
        if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            executor.shutdown()
