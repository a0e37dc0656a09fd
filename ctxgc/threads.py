"""Runs blocking database work in a thread pool, for async code such as MCP and the proxy."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from django.db import connection

P = ParamSpec("P")
T = TypeVar("T")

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
