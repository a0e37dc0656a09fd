"""Database work for the asynchronous entry points, MCP, the proxy and turns."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from django.db import connection

P = ParamSpec("P")
T = TypeVar("T")

# These threads keep a sound connection to SQLite, which Django's own, made for each request, can't.
# One to PostgreSQL goes back to the pool, which checks it before its next use.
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
