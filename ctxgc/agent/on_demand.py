"""MCP over HTTP, loaded at its first request: its SDK would slow every server's start."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module

from starlette.types import ASGIApp, Receive, Scope, Send


class McpOnDemand:
    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._wanted, stopping = asyncio.Event(), asyncio.Event()
        self._loaded: asyncio.Future[ASGIApp] = asyncio.Future()
        serving = asyncio.create_task(self._serve(stopping))
        try:
            yield
        finally:
            stopping.set()
            if not self._wanted.is_set():
                serving.cancel()
            await asyncio.wait([serving])

    async def _serve(self, stopping: asyncio.Event) -> None:
        """The SDK has to be started and stopped by one task, which outlives any request."""
        await self._wanted.wait()
        try:
            application = (await asyncio.to_thread(import_module, "ctxgc.agent.mcp")).OverHttp()
        except Exception as error:
            self._loaded.set_exception(error)
            return
        async with application.running():
            self._loaded.set_result(application)
            await stopping.wait()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._wanted.set()
        application = await asyncio.shield(self._loaded)
        await application(scope, receive, send)
