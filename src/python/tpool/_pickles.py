"""Objects on their way between an executor and its workers. A small one travels in the job, and a large one in a file."""
from __future__ import annotations

import binascii
import functools
import io
import os
import pickle
import sys
import weakref
from typing import Any, BinaryIO, Callable, Optional

import cloudpickle

INLINE_MAX = 32 << 10

_settled_classes: weakref.WeakSet[type] = weakref.WeakSet()


def main_globals() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


class _MainGlobals(dict):  # type: ignore[type-arg]
    """cloudpickle would give each pickle's functions globals of their own, so a call would not see what the initializer has set."""

    def __reduce__(self) -> tuple[Any, ...]:
        return main_globals, ()


_MAIN_GLOBALS = _MainGlobals(__name__="__main__")


def _settle_class(set_state: Callable[[type, Any], object], cls: type, state: Any) -> None:
    if cls not in _settled_classes:
        _settled_classes.add(cls)
        set_state(cls, state)


def _make_cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _reduce_cached(cached: Any) -> Any:
    return (_make_cached, (cached.__wrapped__, cached.cache_parameters())) if cached.__module__ == "__main__" else NotImplemented


#: For the types that cloudpickle gets wrong.
reducers: dict[type, Callable[[Any], Any]] = {type(functools.lru_cache(print)): _reduce_cached}


class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    """A class that travels by value would be written over each time that it arrives, also where it was defined."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) in reducers:
            return reducers[type(value)](value)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) == 6:
            _settled_classes.add(value)
            return (*reduced[:5], functools.partial(_settle_class, reduced[5]))
        return reduced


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
    pickler = Pickler(spool, protocol=5)
    if to_worker:
        pickler.globals_ref[id(main_globals())] = _MAIN_GLOBALS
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
    with open_own(path) as file:
        return pickle.load(file)


def open_own(path: str) -> BinaryIO:
    """Anyone can make the directory anew once it has been removed."""
    file = open(path, "rb")
    if os.fstat(file.fileno()).st_uid != os.geteuid():
        file.close()
        raise PermissionError(f"{path} is another user's")
    return file


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass
