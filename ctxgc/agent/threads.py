"""Database work for the asynchronous entry points, MCP and the proxy."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from django.db import connection

P = ParamSpec("P")
T = TypeVar("T")

# These threads keep their connections, which Django's own, made for each request, can't.
_pool = ThreadPoolExecutor(8, thread_name_prefix="ctxgc-agents")


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    def call() -> T:
        try:
            return function(*args, **kwargs)
        finally:
            if connection.errors_occurred:  # it may be broken, so the next call gets a new one
                connection.close()

    return await asyncio.get_running_loop().run_in_executor(_pool, call)
