"""The proxy's routes. Nothing here blocks: database work goes to a few threads."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress

import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from ctxgc.engine.values import Dialect
from ctxgc.errors import Forbidden, HttpOnly, NotFound
from ctxgc.formats.dialects.interface import Provider
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.proxy import requests
from ctxgc.proxy.compression import decompress
from ctxgc.proxy.headers import has_own_key, upstream_for
from ctxgc.proxy.relay import Relay, pass_on
from ctxgc.threads import in_thread

# Each route's dialect.
COLLECTED = {m.PROVIDER.proxy_path + m.COLLECTED_PATH: dialect for dialect, m in DIALECTS.items()}
COUNTED = {
    module.PROVIDER.proxy_path + module.COUNTING_PATH: dialect
    for dialect, module in DIALECTS.items()
    if module.COUNTING_PATH
}
# What follows /v1 in any other route. No segment is "..", or could become that upstream.
_SEGMENTS = r"(/[\w@][\w.:@~+=,-]*)+"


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
        path, posts = request.scope["path"], request.method == "POST"
        token = await in_thread(requests.admit, request.headers)
        if "websocket" in request.headers.get("upgrade", "").lower():
            raise HttpOnly("the proxy has no WebSockets; send the request over HTTP")
        dialect = COLLECTED.get(path) or COUNTED.get(path) or _dialect_of_provider(path)
        provider = DIALECTS[dialect].PROVIDER
        if not (base := upstream_for(request.headers, provider, token.project)):
            raise NotFound(f"this route is off: CTXGC_{provider.name.upper()}_UPSTREAM is not set")
        suffix = path.removeprefix(provider.proxy_path)
        url = httpx2.URL(base + suffix).copy_merge_params(request.url.query)
        # A password in the upstream's URL is the server's, and takes the place of a key.
        if not _only_uses_models(request, provider) and (
            url.userinfo or not has_own_key(request.headers)
        ):
            raise Forbidden(
                "this route is passed on only with the caller's own key for the provider"
            )
        content = await _body(request)
        if posts and path in COLLECTED:
            forward = await in_thread(requests.prepare, token, dialect, request.headers, content)
            await _while_connected(request, Relay(self.client, url, dialect, forward, send).run())
            return
        if request.url.query:
            await in_thread(requests.check_query, token, request.url.query)
        prepare = requests.counted if posts and path in COUNTED else requests.passed_on
        content, pairs = await in_thread(prepare, token, dialect, request.headers, content)
        upstream = httpx2.Request(request.method, url, headers=pairs, content=content)
        await _while_connected(request, pass_on(self.client, upstream, send))


def _dialect_of_provider(path: str) -> Dialect:
    for dialect, module in DIALECTS.items():
        if re.fullmatch(f"/proxy/{module.PROVIDER.name}/v1{_SEGMENTS}", path, re.ASCII):
            return dialect
    raise NotFound(f"the proxy's routes are POST {' and POST '.join(COLLECTED)}")


def _only_uses_models(request: Request, provider: Provider) -> bool:
    """Whether the server's key may serve. It must not open the account's files or settings."""
    path = request.scope["path"]
    suffix = path.removeprefix(provider.proxy_path)
    if request.method == "POST":
        return path in COLLECTED or path in COUNTED or suffix in provider.stateless_paths
    return request.method == "GET" and f"{suffix}/".startswith(f"{provider.models_path}/")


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
