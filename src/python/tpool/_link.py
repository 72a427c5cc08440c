"""A connection that outlives restarts of the daemon."""
from __future__ import annotations

import collections
import json
import os
import select
import shutil
import socket
import struct
import subprocess
import threading
import time
from typing import Any, Callable, Dict, Iterable, Optional, Union

from ._errors import Error, Refused

Message = Dict[str, Any]
Answer = Callable[[Union[Message, Error]], None]

SYSTEM_SOCKET = "/run/tpoold.sock"
RECONNECT_PATIENCE = 120
RECONNECT_PAUSE = 0.05

encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def find_socket() -> str:
    if os.environ.get("TPOOL_SOCKET"):
        return os.environ["TPOOL_SOCKET"]
    # In the archive, this file is lib/python/tpool/_link.py.
    program = shutil.which("tpool") or shutil.which(os.path.realpath(f"{__file__}/../../../../bin/tpool"))
    if not program:
        return SYSTEM_SOCKET
    found = subprocess.run([program, "socket"], stdin=subprocess.DEVNULL, capture_output=True)
    if found.returncode:
        raise Error(found.stderr.decode(errors="replace").strip())
    return os.fsdecode(found.stdout.rstrip(b"\n"))


class Link:
    """Its thread does all the talking and calls all the hooks. After a reconnect it sends what `greet` gives,
    and then each request that has had no answer. So every request must be safe to repeat."""

    def __init__(self, path: Optional[str], greet: Callable[[], Iterable[tuple[Message, Answer]]],
                 on_event: Callable[[Message], None], on_end: Callable[[Error], None]) -> None:
        self.path = path or find_socket()
        self._greet, self._on_event, self._on_end = greet, on_event, on_end
        self._store_id: Optional[str] = None
        self._asked: collections.deque[tuple[bytes, Answer, bool]] = collections.deque()  # the last is whether to repeat it
        self._unsent = bytearray()
        self._lock = threading.Lock()
        self.pid = os.getpid()
        self._end: Optional[Error] = None
        try:
            self._socket = self._connect()
        except OSError as error:
            raise Error(f"no daemon answers at {self.path}: {error.strerror or error}") from None
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self.thread = threading.Thread(target=self._run, name="tpool", daemon=True)
        self.thread.start()

    def ask(self, request: Message, answer: Answer) -> None:
        if os.getpid() != self.pid:
            raise Error("this belongs to the process that made it, and not to one that was forked from that")
        line = encode(request).encode() + b"\n"
        with self._lock:
            end, was_quiet = self._end, not self._unsent
            if not end:
                self._asked.append((line, answer, True))
                self._unsent += line
                if was_quiet and threading.current_thread() is not self.thread:
                    self._ring()
        if end:
            answer(end)

    def call(self, request: Message) -> Message:
        if threading.current_thread() is self.thread:
            raise Error("this cannot wait for the daemon in a callback")
        replies: list[Union[Message, Error]] = []
        done = threading.Event()

        def answer(reply: Union[Message, Error]) -> None:
            replies.append(reply)
            done.set()

        self.ask(request, answer)
        done.wait()
        if isinstance(replies[0], Error):
            raise replies[0]
        return replies[0]

    def close(self) -> None:
        if os.getpid() != self.pid:
            return
        with self._lock:
            if not self._end:
                self._end = Error("the connection is closed")
                self._ring()
        if threading.current_thread() is not self.thread:
            self.thread.join()

    def _ring(self) -> None:
        try:
            self._bell.send(b"\0")
        except BlockingIOError:
            pass

    def _connect(self) -> socket.socket:
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.connect(self.path)
            _, uid, _ = struct.unpack("iII", daemon.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if uid not in (0, os.geteuid()):
                raise Error(f"{self.path} is served by user {uid}, who is neither you nor root")
            daemon.sendall(b'{"op":"hello"}\n')
            with daemon.makefile("rb") as lines:
                line = lines.readline()
            if not line.endswith(b"\n"):
                raise ConnectionResetError("it has closed the connection")
            hello = json.loads(line)
            if not hello["ok"]:
                raise Refused(hello["message"], hello["error"])
            if self._store_id not in (None, hello["store_id"]):
                raise Error("the daemon has come back with another store, which does not have these jobs")
            self._store_id = hello["store_id"]
            connection = daemon.dup()
        connection.setblocking(False)
        return connection

    def _reconnect(self) -> None:
        self._socket.close()
        deadline = time.monotonic() + RECONNECT_PATIENCE
        while not self._end:
            time.sleep(RECONNECT_PAUSE)
            try:
                self._socket = self._connect()
                break
            except OSError:
                if time.monotonic() > deadline:
                    raise Error(f"the daemon at {self.path} has been away for {RECONNECT_PATIENCE} s") from None
        greeting = [(encode(request).encode() + b"\n", answer, False) for request, answer in self._greet()]
        with self._lock:
            self._asked = collections.deque(greeting + [asked for asked in self._asked if asked[2]])
            self._unsent = bytearray().join(line for line, _, _ in self._asked)

    def _take(self, message: Message) -> None:
        if "event" in message:
            self._on_event(message)
        elif not message["ok"] and (message["error"] == "stopping" or not self._asked):
            raise ConnectionAbortedError
        else:
            self._asked.popleft()[1](message if message["ok"] else Refused(message["message"], message["error"]))

    def _converse(self) -> None:
        unread = bytearray()
        waiter = select.poll()
        waiter.register(self._alarm, select.POLLIN)
        while not self._end:
            with self._lock:
                try:
                    del self._unsent[:self._unsent and self._socket.send(self._unsent) or 0]
                except BlockingIOError:
                    pass
                waiter.register(self._socket, select.POLLIN | (select.POLLOUT if self._unsent else 0))
            for fd, events in waiter.poll():
                if fd == self._alarm.fileno():
                    self._alarm.recv(4096)
                elif events != select.POLLOUT:
                    data = self._socket.recv(1 << 18)
                    if not data:
                        raise ConnectionResetError
                    unread += data
                    if b"\n" in data:
                        whole, _, unread = unread.rpartition(b"\n")
                        for message in json.loads(b"[" + whole.replace(b"\n", b",") + b"]"):
                            self._take(message)

    def _run(self) -> None:
        try:
            while not self._end:
                try:
                    self._converse()
                except ConnectionError:
                    self._reconnect()
            end = self._end
        except BaseException as error:  # Nobody may be left waiting, whatever has happened.
            end = error if isinstance(error, Error) else Error(f"the connection has failed: {error!r}")
        with self._lock:
            self._end = end
            for each in (self._socket, self._alarm, self._bell):
                each.close()
        while self._asked:
            self._asked.popleft()[1](end)
        self._on_end(end)
