"""The handler that runs an executor's calls."""
from __future__ import annotations

import contextlib
import hashlib
import io
import os
import pickle
import sys
import traceback
import types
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
        self.digests: dict[str, bytes] = {}  # of each global, as the program last sent it
        self.failure: Optional[BaseException] = None
        try:
            if os.path.exists(f"{directory}/initializer"):
                initializer, arguments = self.load(None, f"{directory}/initializer")
                initializer(*arguments)
        except BaseException as failure:
            self.failure = failure

    def load(self, text: Optional[str], path: str) -> Any:
        """That sets the globals which its functions use. Those that the program has not changed keep what they have here."""
        names = _pickles.main_globals()
        before = dict(names)
        loaded = _pickles.load(text, path)
        for name, value in list(names.items()):
            if before.get(name, before) is value or isinstance(value, (types.FunctionType, types.ModuleType, type)):
                continue
            digest = hashlib.sha1(cloudpickle.dumps(getattr(getattr(value, "__wrapped__", None), "__code__", value))).digest()
            if name in before and self.digests.get(name, digest) == digest:
                names[name] = before[name]
            self.digests[name] = digest
        return loaded

    def call(self, text: Optional[str], path: str) -> Any:
        if self.failure:
            raise self.failure
        function, arguments, keywords = self.load(text, path)
        return function(*arguments, **keywords)

    def keep_exception(self, exception: BaseException, path: str) -> None:
        """The traceback comes first, so that it can be read even if the exception cannot."""
        with open(path, "wb") as file:
            pickle.dump("".join(traceback.format_exception(type(exception), exception, exception.__traceback__)), file)
            with contextlib.suppress(Exception):
                _pickles.Pickler(file).dump(exception)

    def answer(self, payload: dict[str, Any]) -> Optional[str]:
        path = f"{self.directory}/{payload['number']}"
        try:
            return _pickles.dump(self.call(payload["pickle"], path), path + "-result")
        except BaseException as exception:
            self.keep_exception(exception, path + "-exception")
            raise Failure(RAISED + "".join(traceback.format_exception_only(type(exception), exception)).strip()) from None


def main(directory: str) -> None:
    if not os.path.isdir(directory) or os.stat(directory).st_uid != os.geteuid():
        sys.exit("the executor that made this call has gone")
    sys.stdout = io.TextIOWrapper(io.BufferedWriter(_MarkedStdout()), "utf-8", "backslashreplace", line_buffering=True)
    serve(Worker(directory).answer)
