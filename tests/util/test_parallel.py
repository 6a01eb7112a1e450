"""The shared thread pool."""

import multiprocessing
import os
import threading
from concurrent.futures import Future

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from cs_image._util import parallel

THREAD_COUNT = 3
TIMEOUT_SECONDS = 120


@pytest.fixture(autouse=True)
def thread_pool(monkeypatch):
    monkeypatch.setenv("CSIMAGE_THREADS", str(THREAD_COUNT))
    parallel._get_pool.cache_clear()
    yield
    parallel._get_pool.cache_clear()


def assert_items_run_concurrently_in_order():
    barrier = threading.Barrier(THREAD_COUNT, timeout=TIMEOUT_SECONDS)

    def wait_for_other_threads(item):
        barrier.wait()
        return item

    items = list(range(3 * THREAD_COUNT))
    assert parallel.map_parallel(wait_for_other_threads, items) == items


def test_items_run_concurrently_and_results_keep_their_order():
    assert_items_run_concurrently_in_order()


def test_use_threads_false_runs_on_the_calling_thread():
    thread_ids = parallel.map_parallel(lambda _: threading.get_ident(), range(9), use_threads=False)
    assert set(thread_ids) == {threading.get_ident()}


def test_nesting_deeper_than_the_thread_count_does_not_deadlock():
    def count_leaves(depth):
        if depth == 0:
            return 1
        return sum(parallel.map_parallel(count_leaves, [depth - 1] * 3))

    assert count_leaves(5) == 3**5


def test_exception_skips_pending_items_and_waits_for_running_ones(monkeypatch):
    calling_thread = threading.current_thread()
    all_threads_running = threading.Barrier(THREAD_COUNT, timeout=TIMEOUT_SECONDS)
    cleanup_started = threading.Event()
    original_cancel = Future.cancel
    started = []
    finished = []

    def signal_and_cancel(future):
        cleanup_started.set()
        return original_cancel(future)

    def process_item(item):
        if threading.current_thread() is calling_thread:
            all_threads_running.wait()
            raise KeyError(item)
        started.append(item)
        if not cleanup_started.is_set():
            all_threads_running.wait()
            cleanup_started.wait(TIMEOUT_SECONDS)
        finished.append(item)

    monkeypatch.setattr(Future, "cancel", signal_and_cancel)
    with pytest.raises(KeyError):
        parallel.map_parallel(process_item, range(500))
    assert len(started) == THREAD_COUNT - 1
    assert sorted(finished) == sorted(started)


def test_chunks_cover_the_range_regardless_of_the_thread_count():
    chunks = parallel.map_ranges(lambda start, stop: (start, stop), length=10, chunk_size=4)
    assert chunks == [(0, 4), (4, 8), (8, 10)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_creates_a_new_pool():
    assert_items_run_concurrently_in_order()
    context = multiprocessing.get_context("fork")
    child = context.Process(target=assert_items_run_concurrently_in_order)
    child.start()
    child.join(2 * TIMEOUT_SECONDS)
    assert child.exitcode == 0


def get_min_blas_thread_count():
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_blas_limit_holds_until_last_overlapping_context_exits():
    with threadpool_limits(2, "blas"):
        first, second = parallel.limit_blas_threads(), parallel.limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        limited_count = get_min_blas_thread_count()
        second.__exit__(None, None, None)
        assert (limited_count, get_min_blas_thread_count()) == (1, 2)
