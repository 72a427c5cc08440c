"""The handler that runs an executor's calls."""
from __future__ import annotations

import contextlib
import io
import os
import pickle
import sys
import traceback
from typing import Any, Optional

import cloudpickle

from . import _pickles
from ._serve import Failure, serve

#: A job has one log. What is between these two was printed to standard output.
STDOUT_BEGINS, STDOUT_ENDS = b"\x02", b"\x03"
#: The start of the error of a job whose exception has been kept.
RAISED = "it raised "


class _MarkedStdout(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        sys.stderr.buffer.write(STDOUT_BEGINS + data + STDOUT_ENDS)
        sys.stderr.buffer.flush()
        return len(data)


class Worker:
    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.is_initialized = False
        self.own: dict[str, Any] = {}  # the globals that this process has set, and that a call's pickle must not undo

    def initialize(self) -> None:
        path = f"{self.directory}/initializer"
        if os.path.exists(path):
            initializer, arguments = _pickles.load(None, path)
            initializer(*arguments)
            self.own = dict(_pickles.main_globals)
        self.is_initialized = True

    def call(self, text: Optional[str], path: str) -> Any:
        if not self.is_initialized:
            self.initialize()
        names = _pickles.main_globals
        function, arguments, keywords = _pickles.load(text, path)
        names.update(self.own)
        before = dict(names)
        try:
            return function(*arguments, **keywords)
        finally:
            self.own.update((name, value) for name, value in names.items() if before.get(name, before) is not value)

    def keep_exception(self, exception: BaseException, path: str) -> None:
        """The traceback comes first, so that it can be read even if the exception cannot."""
        with open(path, "wb") as file:
            pickle.dump("".join(traceback.format_exception(type(exception), exception, exception.__traceback__)), file)
            with contextlib.suppress(Exception):
                file.write(cloudpickle.dumps(exception))

    def answer(self, payload: dict[str, Any]) -> Optional[str]:
        path = f"{self.directory}/{payload['number']}"
        try:
            return _pickles.dump(self.call(payload["pickle"], path), path + "-result")
        except BaseException as exception:
            self.keep_exception(exception, path + "-exception")
            raise Failure(RAISED + "".join(traceback.format_exception_only(type(exception), exception)).strip()) from None


def main(directory: str) -> None:
    if os.stat(directory).st_uid != os.geteuid():
        sys.exit("these calls are another user's")
    sys.stdout = io.TextIOWrapper(io.BufferedWriter(_MarkedStdout()), "utf-8", "backslashreplace", line_buffering=True)
    serve(Worker(directory).answer)
