"""The proxy's routes. Nothing here blocks: database work goes to a few threads."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress

import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from ctxgc.errors import HttpOnly, NotFound
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.proxy import requests
from ctxgc.proxy.compression import decompress
from ctxgc.proxy.headers import upstream_for
from ctxgc.proxy.relay import Relay, pass_on
from ctxgc.threads import in_thread

# Each route's dialect.
COLLECTED = {m.PROVIDER.proxy_path + m.COLLECTED_PATH: dialect for dialect, m in DIALECTS.items()}
PASSED_ON = {
    (method, module.PROVIDER.proxy_path + path): dialect
    for dialect, module in DIALECTS.items()
    for method, path in module.UNCOLLECTED_ROUTES
}


class Proxy:
    """An ASGI application, for the paths under /proxy/. The gate answers what it refuses."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=100)
        async with httpx2.AsyncClient(limits=limits) as self.client:
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            await self.handle(Request(scope, receive), send)

    async def handle(self, request: Request, send: Send) -> None:
        path = request.scope["path"]
        collected = COLLECTED.get(path) if request.method == "POST" else None
        token = await in_thread(requests.admit, request.headers)
        if "websocket" in request.headers.get("upgrade", "").lower():
            raise HttpOnly("the proxy has no WebSockets; send the request over HTTP")
        if (dialect := collected or PASSED_ON.get((request.method, path))) is None:
            raise NotFound(f"the proxy's routes are POST {' and POST '.join(COLLECTED)}")
        provider = DIALECTS[dialect].PROVIDER
        if not (base := upstream_for(request.headers, provider, token.project)):
            raise NotFound(f"this route is off: CTXGC_{provider.name.upper()}_UPSTREAM is not set")
        suffix = path.removeprefix(provider.proxy_path)
        url = httpx2.URL(base.rstrip("/") + suffix).copy_merge_params(request.url.query)
        content = await _body(request)
        if collected:
            forward = await in_thread(requests.prepare, token, dialect, request.headers, content)
            await _while_connected(request, Relay(self.client, url, dialect, forward, send).run())
        else:
            prepare = requests.counted if path.endswith("/count_tokens") else requests.passed_on
            content, pairs = await in_thread(prepare, token, dialect, request.headers, content)
            upstream = httpx2.Request(request.method, url, headers=pairs, content=content)
            await pass_on(self.client, upstream, send)


async def _while_connected(request: Request, work: Awaitable[None]) -> None:
    """A client that hangs up is not waiting for the reply, and should not pay for it."""

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, watching = asyncio.ensure_future(work), asyncio.create_task(hang_up())
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        watching.cancel()
        working.cancel()
    with suppress(asyncio.CancelledError):
        await working


async def _body(request: Request) -> bytes:
    content = await request.body()
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding in ("", "identity"):
        return content
    return await asyncio.to_thread(decompress, content, encoding)
