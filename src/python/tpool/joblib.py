"""Importing this registers the back end "tpool": `with joblib.parallel_backend("tpool", gpus=1): ...`"""
from __future__ import annotations

import concurrent.futures
import os
import sys
from typing import Any, Callable, Optional

import joblib
from joblib._memmapping_reducer import _get_backing_memmap, _reduce_memmap_backed
from joblib._memmapping_reducer import np as numpy
from joblib._parallel_backends import AutoBatchingMixin, ParallelBackendBase

from . import _pickles
from ._client import Client
from ._executor import Executor

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS")
EXECUTORS_MAX = 8

_executors: dict[str, Executor] = {}  # by all that shapes their workers


class _Result:
    """What joblib expects of a task."""

    def __init__(self, future: concurrent.futures.Future[Any]) -> None:
        self.get = future.result


class Backend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """Its options are an executor's. Its workers stay warm from one `Parallel` to the next."""

    supports_timeout = supports_inner_max_num_threads = supports_retrieve_callback = supports_return_generator = True
    default_n_jobs = -1

    def __init__(self, nesting_level: Optional[int] = None, inner_max_num_threads: Optional[int] = None, **options: Any) -> None:
        super().__init__(nesting_level=nesting_level, inner_max_num_threads=inner_max_num_threads)
        self._options = options
        self._executor: Optional[Executor] = None

    def effective_n_jobs(self, n_jobs: Optional[int]) -> int:
        """joblib would run a single job in this process, without the resources that were asked for."""
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        count = n_jobs or 1
        return max(count if count > 0 else int(joblib.cpu_count()) + 1 + count, 2)

    def configure(self, n_jobs: Optional[int] = 1, parallel: Any = None, **unused: Any) -> int:
        self.parallel, self._executor = parallel, None
        self._workers = 1 if n_jobs in (None, 1) else self.effective_n_jobs(n_jobs)
        return self.effective_n_jobs(n_jobs)

    def _most_at_once(self) -> int:
        if not self._options.get("gpus"):
            return self._workers
        with Client(self._options.get("socket")) as client:
            total = next(each["total"] for each in client.call("status")["resources"] if each["name"] == "gpus")
        return max(min(self._workers, int(total / self._options["gpus"])), 1)

    def _find_executor(self) -> Executor:
        key = repr((self._workers, self.inner_max_num_threads, self._options, os.getpid(), os.getcwd(), os.environ, sys.path))
        if key not in _executors:
            asked = self.inner_max_num_threads or self._options.get("cpus")
            count = max(int(asked or joblib.cpu_count() // self._most_at_once()), 1)
            threads = {name: count for name in THREAD_VARIABLES if asked or name not in os.environ}
            options: dict[str, Any] = {**self._options, "set_env": {**threads, **self._options.get("set_env", {})}}
            if len(_executors) == EXECUTORS_MAX:
                _executors.pop(next(iter(_executors))).shutdown(wait=False)
            _executors[key] = Executor(self._workers, **options)
        return _executors[key]

    def submit(self, func: Callable[[], Any], callback: Optional[Callable[[Any], None]] = None) -> _Result:
        if self._executor not in _executors.values() or not self._executor:
            self._executor = self._find_executor()
        future = self._executor.submit(func)
        if callback:
            future.add_done_callback(callback)
        return _Result(future)

    apply_async = submit

    def retrieve_result_callback(self, future: concurrent.futures.Future[Any]) -> Any:
        return future.result()

    def terminate(self) -> None:
        self.reset_batch_stats()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for key, executor in list(_executors.items()):
            if executor is self._executor:
                _executors.pop(key).terminate_workers()


def _reduce_memmap(array: Any) -> Any:
    """Tasks write to the file, and not to a copy."""
    backing = _get_backing_memmap(array)
    return NotImplemented if backing is None else _reduce_memmap_backed(array, backing)


if numpy:
    _pickles.reducers[numpy.memmap] = _reduce_memmap
joblib.register_parallel_backend("tpool", Backend)
