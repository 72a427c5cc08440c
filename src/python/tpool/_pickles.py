"""Objects on their way between an executor and its workers. A small one travels in the job, and a large one in a file."""
from __future__ import annotations

import binascii
import io
import os
import pickle
import sys
from typing import Any, BinaryIO, Optional

import cloudpickle

INLINE_MAX = 32 << 10

#: In a worker: the globals of all the functions that came from the program's `__main__`.
main_globals: dict[str, Any] = {"__name__": "__main__"}


def _get_main_globals() -> dict[str, Any]:
    return main_globals


class _MainGlobals(dict):  # type: ignore[type-arg]
    """cloudpickle would give each pickle's functions globals of their own, so a call would not see what the initializer has set."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _get_main_globals, ()


_MAIN_GLOBALS = _MainGlobals(__name__="__main__")


class _Spool:
    def __init__(self, path: str, inline_max: int) -> None:
        self.path, self.inline_max = path, inline_max
        self.memory = io.BytesIO()
        self.file: Optional[BinaryIO] = None

    def write(self, data: Any) -> None:
        data = data.raw() if isinstance(data, pickle.PickleBuffer) else data
        if not self.file and self.memory.tell() + len(data) > self.inline_max:
            self.file = open(self.path, "wb")
            self.file.write(self.memory.getvalue())
        (self.file or self.memory).write(data)


def dump(value: Any, path: str, to_worker: bool = False, in_file: bool = False) -> Optional[str]:
    """Gives the text for `load`, or None if it is in the file."""
    spool = _Spool(path, 0 if in_file else INLINE_MAX)
    pickler = cloudpickle.CloudPickler(spool, protocol=5)
    if to_worker:
        pickler.globals_ref[id(sys.modules["__main__"].__dict__)] = _MAIN_GLOBALS
    try:
        pickler.dump(value)
    except BaseException:
        remove(path)
        raise
    finally:
        if spool.file:
            spool.file.close()
    return None if spool.file else binascii.b2a_base64(spool.memory.getvalue(), newline=False).decode()


def load(text: Optional[str], path: str) -> Any:
    if text is not None:
        return pickle.loads(binascii.a2b_base64(text))
    with open(path, "rb") as file:
        return pickle.load(file)


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass
