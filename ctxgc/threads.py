"""Runs blocking work in a thread pool for async code, and keeps threads quick beside a busy one."""

import asyncio
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from django.db import connection

P = ParamSpec("P")
T = TypeVar("T")

# A thread gives up Python's lock for each query and row, and beside a busy thread waits this long
# to get it back. At Python's own 5 ms, a turn would then take seconds. The shorter one is a waste
# of the processor while many threads are at work.
SWITCH_SECONDS, SWITCH_SECONDS_IN_LONG_WORK = 0.001, 0.000_05
# Python's garbage collector stops all threads, so its partial passes are kept short and its full
# ones rare. A full one waits for the end of long work, whose objects would make it far longer.
GC_THRESHOLDS, GC_THRESHOLDS_IN_LONG_WORK = (20_000, 2, 60), (20_000, 2, 1_000)

# Unlike Django's per-request threads, these keep their SQLite connection open until it fails. A
# PostgreSQL connection goes back to its pool after each call, to be checked before its next use.
_pool = ThreadPoolExecutor(8, thread_name_prefix="ctxgc-agents")


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return await in_pool(_pool, function, *args, **kwargs)


async def in_pool(
    pool: ThreadPoolExecutor, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> T:
    def call() -> T:
        try:
            return function(*args, **kwargs)
        finally:
            if connection.vendor != "sqlite" or connection.errors_occurred:
                connection.close()

    return await asyncio.get_running_loop().run_in_executor(pool, call)


def tune_for_short_work() -> None:
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.set_threshold(*GC_THRESHOLDS)


_long_blocks: list[None] = []
_long_blocks_lock = threading.Lock()


@contextmanager
def long_work(long: bool = True) -> Iterator[None]:
    """For a block that may compute for seconds."""
    if not long:
        yield
        return
    with _long_blocks_lock:
        _long_blocks.append(None)
        sys.setswitchinterval(SWITCH_SECONDS_IN_LONG_WORK)
        gc.set_threshold(*GC_THRESHOLDS_IN_LONG_WORK)
    try:
        yield
    finally:
        with _long_blocks_lock:
            _long_blocks.pop()
            if not _long_blocks:
                tune_for_short_work()
