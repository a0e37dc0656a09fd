"""MCP over HTTP, loaded at its first request: its SDK would slow every server's start."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ctxgc.accounts.tokens import authenticate
from ctxgc.formats.limits import check_nesting
from ctxgc.threads import in_thread


def token_in(headers: Headers) -> str:
    return headers.get("x-ctxgc-token") or headers.get("authorization", "").partition(" ")[2]


class LazyMcpApp:
    """An ASGI application. It raises `Refused` for the request limits layer to answer."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._requested, stopping = asyncio.Event(), asyncio.Event()
        self._loaded: asyncio.Future[ASGIApp] = asyncio.Future()
        serving = asyncio.create_task(self._serve(stopping))
        try:
            yield
        finally:
            stopping.set()
            if not self._requested.is_set():
                serving.cancel()
            await asyncio.wait([serving])

    async def _serve(self, stopping: asyncio.Event) -> None:
        """The SDK has to be started and stopped by one task, which outlives any request."""
        await self._requested.wait()
        try:
            application = (await asyncio.to_thread(import_module, "ctxgc.agent.mcp")).McpHttpApp()
        except Exception as error:
            self._loaded.set_exception(error)
            return
        async with application.running():
            self._loaded.set_result(application)
            await stopping.wait()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        scope["ctxgc.token"] = await in_thread(authenticate, token_in(request.headers))
        if request.method != "POST":  # a GET would hold a stream open, with nothing ever to say
            await Response(status_code=405, headers={"Allow": "POST"})(scope, receive, send)
            return
        try:
            content = await request.body()
        except ClientDisconnect:
            return
        check_nesting(content)
        unread: list[Message] = [{"type": "http.request", "body": content}]

        async def replay_body() -> Message:
            return unread.pop() if unread else await receive()

        self._requested.set()
        application = await asyncio.shield(self._loaded)
        await application(scope, replay_body, send)
