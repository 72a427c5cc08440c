from __future__ import annotations

import concurrent.futures
import os
import threading
from typing import TYPE_CHECKING, Any, Optional, Sequence, Union

from . import _fields
from ._errors import Error, JobFailed
from ._follow import Follower, Session
from ._link import Link, Message

if TYPE_CHECKING:
    Future = concurrent.futures.Future[Any]
else:
    Future = concurrent.futures.Future


class Job(Future, Follower):
    """Its result is a handler's answer, or the bytes of a command's standard output."""

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.record: Optional[Message] = None  #: once it has ended
        self.progress: Any = None  #: its handler's latest
        self._link = link
        self._stdout = bytearray()
        self._has_reply = threading.Event()

    def cancel(self) -> bool:
        """Unlike other futures, it is also cancelled while it runs."""
        if not self.done():
            request = {"op": "cancel", "ids": [self.id]}
            if threading.current_thread() is self._link.thread:
                self._link.ask(request, lambda reply: None)
            elif not self._link.call(request)["count"]:
                return False
        return super().cancel()

    def accepted(self) -> None:
        self._has_reply.set()

    def wrote(self, stream: str, data: bytes, is_new_attempt: bool) -> None:
        if is_new_attempt:
            self._stdout.clear()
        if stream == "stdout":
            self._stdout += data

    def progressed(self, value: object) -> None:
        self.progress = value

    def ended(self, outcome: Union[Message, Error]) -> None:
        if not isinstance(outcome, Error):
            self.record = outcome
            self.progress = outcome["progress"]
            if outcome["state"] == "cancelled":
                super().cancel()
        if not self.set_running_or_notify_cancel():
            pass
        elif isinstance(outcome, Error):
            self.set_exception(outcome)
        elif outcome["state"] != "succeeded":
            self.set_exception(JobFailed(outcome))
        elif outcome["argv"] is None and outcome["command"] is None:
            self.set_result(outcome["result"])
        elif outcome.get("stdout_file"):
            self.set_result(None)
        elif outcome["stdout_bytes"] and (outcome["truncated"] or outcome["attempt"] != self._attempt or len(self._stdout) != outcome["stdout_bytes"]):
            self.set_exception(Error(f"job {self.id} succeeded, but its output is no longer whole"))
        else:
            self.set_result(bytes(self._stdout) if outcome["stdout_bytes"] else b"")
        self._has_reply.set()


class Client:
    """Submits commands and payloads. The jobs go on when it is closed. Threads may share it."""

    def __init__(self, socket: Optional[str] = None) -> None:
        self._latest = Session(socket)
        self._lock = threading.Lock()

    @property
    def _session(self) -> Session:
        """A server may make its client, and then fork."""
        if self._latest.link.pid != os.getpid():
            with self._lock:
                if self._latest.link.pid != os.getpid():
                    self._latest = Session(self._latest.link.path)
        return self._latest

    def submit(self, work: Union[str, Sequence[Any], None] = None, /, **fields: Any) -> Job:
        """`work` is shell text or a list of words. The fields are those of tpoold-protocol(7). The job is stored when this returns."""
        if work is not None:
            fields["command" if isinstance(work, str) else "argv"] = work
        if "payload" not in fields or "handler" in fields:
            fields = {**_fields.context(), **fields}
        job = Job(self._session.link)
        self._session.submit({"block": True, **_fields.convert(fields)}, job)
        return self._accepted(job)

    def job(self, id: Optional[int] = None, *, key: Optional[str] = None) -> Job:
        """Picks up a job that any process has submitted."""
        job = Job(self._session.link)
        self._session.follow(self.call("show", id=id, key=key)["job"]["id"], job)
        return self._accepted(job)

    def call(self, op: str, **members: Any) -> Message:
        """Any other request that is safe to repeat, and that is answered at once."""
        return self._session.link.call({"op": op, **members})

    def close(self) -> None:
        self._latest.link.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _accepted(self, job: Job) -> Job:
        """A callback runs on the thread that would read the reply, so its jobs get their ids later."""
        if threading.current_thread() is not self._session.link.thread:
            job._has_reply.wait()
            if not job.id:
                job.result()
        return job
