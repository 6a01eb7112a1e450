"""A shared thread pool for kernels that release the GIL.

Work is partitioned by the size of the data, never by the thread count, so that results are the
same on every machine.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

from cs_image._util.processor import HAS_AVX512
from cs_image.errors import InputError

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

# Larger strips have less call overhead. Smaller ones fit in the cache.
_ELEMENTS_PER_STRIP = 2**17

MIN_PARALLEL_SIZE = 2**19 if HAS_AVX512 else 2**17
"""An elementwise operation on fewer elements finishes before a worker thread wakes up."""


def get_thread_count() -> int:
    """Return CSIMAGE_THREADS if it is set, or else the number of CPUs this process may use."""
    setting = os.environ.get("CSIMAGE_THREADS")
    if not setting:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    try:
        return max(1, int(setting))
    except ValueError:
        raise InputError(f"CSIMAGE_THREADS is {setting!r}; give an integer, or unset it") from None


@cache
def _get_pool(process_id: int) -> tuple[ThreadPoolExecutor, int]:
    """Return the pool and its thread count.

    `process_id` is the cache key, because a forked child inherits the pool but not its threads.
    """
    thread_count = get_thread_count()
    return ThreadPoolExecutor(thread_count, thread_name_prefix="csimage"), thread_count


def map_parallel[T, R](
    function: Callable[[T], R], items: Iterable[T], *, use_threads: bool = True
) -> list[R]:
    """Return ``[function(item) for item in items]``, on the thread pool if `use_threads`.

    Calls may be nested. After an exception in the calling thread, no further item starts, and
    the exception propagates once the running items have finished.
    """
    pending = deque(enumerate(items))
    item_count = len(pending)
    if not use_threads or item_count < 2:
        return [function(item) for _, item in pending]
    results: dict[int, R] = {}

    def process_pending() -> None:
        while True:
            try:
                index, item = pending.popleft()
            except IndexError:
                return
            results[index] = function(item)

    pool, thread_count = _get_pool(os.getpid())
    # The calling thread also processes items, and never waits for a task that has not started.
    # Nested calls therefore cannot deadlock.
    worker_count = min(thread_count, item_count) - 1
    futures = [pool.submit(process_pending) for _ in range(worker_count)]
    try:
        process_pending()
    finally:
        pending.clear()
        for future in futures:
            if not future.cancel():
                future.result()
    return [results[index] for index in range(item_count)]


def map_ranges[R](
    function: Callable[[int, int], R], length: int, chunk_size: int, *, use_threads: bool = True
) -> list[R]:
    """Call ``function(start, stop)`` in parallel on consecutive chunks of ``range(length)``."""
    chunk_size = max(chunk_size, 1)

    def process_chunk(start: int) -> R:
        return function(start, min(start + chunk_size, length))

    return map_parallel(process_chunk, range(0, length, chunk_size), use_threads=use_threads)


def map_strips[R](function: Callable[[slice], R], shape: tuple[int, ...]) -> list[R]:
    """Call ``function(rows)`` on cache-sized strips of rows, for an elementwise operation."""
    size = math.prod(shape)
    strip_count = max(1, size // _ELEMENTS_PER_STRIP)

    def process_strip(start: int, stop: int) -> R:
        return function(slice(start, stop))

    return map_ranges(
        process_strip,
        length=shape[0],
        chunk_size=math.ceil(shape[0] / strip_count),
        use_threads=size > MIN_PARALLEL_SIZE,
    )


class _BlasLimit:
    """The process-wide limit of one BLAS thread, which holds while any thread requests it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._request_count = 0
        self._exit_stack = ExitStack()

    def acquire(self) -> None:
        with self._lock:
            if not self._request_count:
                limit = _get_threadpool_controller().limit(limits=1, user_api="blas")
                self._exit_stack.enter_context(limit)
            self._request_count += 1

    def release(self) -> None:
        with self._lock:
            self._request_count -= 1
            if not self._request_count:
                self._exit_stack.close()


_BLAS_LIMIT = _BlasLimit()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Return a context in which BLAS uses one thread. Contexts may overlap in any order.

    Use it around small matrix products, and those that `map_parallel` already distributes, where
    the other BLAS threads would only busy-wait.
    """
    _BLAS_LIMIT.acquire()
    try:
        yield
    finally:
        _BLAS_LIMIT.release()


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
