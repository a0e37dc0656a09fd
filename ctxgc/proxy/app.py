"""Relaying requests and replies. Nothing here blocks: database work goes to a few threads."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress

import httpx2
from django.conf import settings
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from ctxgc.agent.threads import in_thread
from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput, Forbidden, NotFound, Refused, TooBig, Unauthenticated
from ctxgc.formats.replies import Reply, StreamReader, read_reply
from ctxgc.llm.overflow import read_overflow
from ctxgc.proxy import headers, requests
from ctxgc.proxy.requests import Forward

# Path: the provider, and the path under its base URL. Only the first two are collected.
COLLECTED = {
    "/proxy/openai/v1/chat/completions": (Dialect.OPENAI, "/chat/completions"),
    "/proxy/anthropic/v1/messages": (Dialect.ANTHROPIC, "/v1/messages"),
}
PASSED_ON = {
    ("GET", "/proxy/openai/v1/models"): (Dialect.OPENAI, "/models"),
    ("GET", "/proxy/anthropic/v1/models"): (Dialect.ANTHROPIC, "/v1/models"),
    ("POST", "/proxy/anthropic/v1/messages/count_tokens"): (
        Dialect.ANTHROPIC,
        "/v1/messages/count_tokens",
    ),
}
# As long as the providers' SDKs wait.
TIMEOUT = httpx2.Timeout(600, connect=10)

_ERRORS: list[tuple[type[Refused], int, str]] = [
    (Unauthenticated, 401, "authentication_error"),
    (Forbidden, 403, "permission_error"),
    (NotFound, 404, "not_found_error"),
    (TooBig, 413, "request_too_large"),
    (BadInput, 400, "invalid_request_error"),
]
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Proxy:
    """An ASGI application, for the paths under /proxy/."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=100)
        async with httpx2.AsyncClient(limits=limits) as self.client:
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            await self.handle(request, send)
        except ClientDisconnect:
            return
        except Refused as error:
            status, kind = next(
                ((s, k) for type, s, k in _ERRORS if isinstance(error, type)), (502, "api_error")
            )
            # Both providers' SDKs read this shape.
            body = {"type": "error", "error": {"type": kind, "message": f"ctxgc: {error}"}}
            await JSONResponse(body, status)(scope, receive, send)

    async def handle(self, request: Request, send: Send) -> None:
        path = request.scope["path"]
        collected = COLLECTED.get(path) if request.method == "POST" else None
        token = await in_thread(requests.admit, request.headers)
        if (route := collected or PASSED_ON.get((request.method, path))) is None:
            raise NotFound(f"the proxy's routes are POST {' and POST '.join(COLLECTED)}")
        dialect, suffix = route
        if not (base := settings.UPSTREAMS[dialect]):
            raise NotFound(f"this route is off: CTXGC_{dialect.upper()}_UPSTREAM is not set")
        url = httpx2.URL(base.rstrip("/") + suffix).copy_merge_params(request.url.query)
        content = await _body(request)
        if collected:
            forward = await in_thread(requests.prepare, token, dialect, request.headers, content)
            await _while_connected(request, _Relay(self.client, url, dialect, forward, send).run())
        else:
            pairs = headers.for_upstream(request.headers, dialect)
            upstream = httpx2.Request(request.method, url, headers=pairs, content=content)
            response = await _open(self.client, upstream)
            await _answer(send, response, await _read(response), [])


class _Relay:
    """One collected request. Its reply is recorded before the client can act on it."""

    def __init__(
        self,
        client: httpx2.AsyncClient,
        url: httpx2.URL,
        dialect: Dialect,
        forward: Forward,
        send: Send,
    ) -> None:
        self.client, self.url, self.dialect, self.forward, self.send = (
            client,
            url,
            dialect,
            forward,
            send,
        )
        self.recorded = False

    async def run(self) -> None:
        try:
            response = await self.ask()
            if response.is_client_error and await self.shrink(response):
                response = await self.ask()
            if response.is_success and "text/event-stream" in response.headers.get(
                "content-type", ""
            ):
                await self.stream(response)
            else:
                await self.whole(response)
        except Refused:
            self.forward.exchange.status = 502
            raise
        finally:
            await self.record(None)

    async def ask(self) -> httpx2.Response:
        forward = self.forward
        upstream = httpx2.Request(
            "POST", self.url, headers=forward.headers, content=forward.content
        )
        response = await _open(self.client, upstream)
        forward.exchange.status = response.status_code
        return response

    async def shrink(self, response: httpx2.Response) -> bool:
        """Whether the error is an overflow, and there is now a smaller payload to try."""
        overflow = read_overflow(response.status_code, await _read(response))
        smaller = await in_thread(requests.retry, self.forward, overflow) if overflow else None
        self.forward = smaller or self.forward
        return bool(smaller)

    async def whole(self, response: httpx2.Response) -> None:
        content, reply = await _read(response), None
        if response.is_success:
            try:
                reply = read_reply(json.loads(content), self.dialect)
            except _UNREADABLE:
                self.forward.exchange.fault = "The reply was not recorded: it could not be read"
        await self.record(reply)
        await _answer(self.send, response, content, self.own_headers())

    async def stream(self, response: httpx2.Response) -> None:
        reader: StreamReader | None = StreamReader(self.dialect)
        try:
            await _start(self.send, response, self.own_headers())
            async for chunk in response.aiter_bytes():
                reader = reader and await self.follow(reader, chunk)
                await self.send({"type": "http.response.body", "body": chunk, "more_body": True})
        except httpx2.HTTPError:
            return  # with the response unfinished, so that the client sees it break off too
        finally:
            await response.aclose()
        if reader:
            await self.follow(reader, b"\n\n", last=True)
        await self.send({"type": "http.response.body"})

    async def follow(
        self, reader: StreamReader, chunk: bytes, *, last: bool = False
    ) -> StreamReader | None:
        """The reader, or None once there is no more for it to do."""
        try:
            reader.feed(chunk)
            if not (reader.ended or last):
                return reader
            reply = reader.reply()
        except _UNREADABLE:
            self.forward.exchange.fault = "The reply was not recorded: its stream could not be read"
            return None
        await self.record(reply)
        return None

    async def record(self, reply: Reply | None) -> None:
        if not self.recorded:
            self.recorded = True
            await asyncio.shield(in_thread(requests.record, self.forward, reply))

    def own_headers(self) -> headers.Pairs:
        turn = self.forward.turn
        id = self.forward.exchange.session_id or (turn and turn.context.session.id)
        return [(b"x-ctxgc-session-id", id.encode())] if id else []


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
    most = settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0
    too_big = TooBig(f"the request is over the limit of {most // 2**20} MB")
    if request.headers.get("content-encoding", "identity") != "identity":
        raise BadInput("a compressed request can't be read", "Content-Encoding")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_big
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > most:
            raise too_big
    return bytes(content)


async def _open(client: httpx2.AsyncClient, request: httpx2.Request) -> httpx2.Response:
    """The request is not the client's making, so it has none of its cookies or headers."""
    request.extensions["timeout"] = TIMEOUT.as_dict()
    try:
        return await client.send(request, stream=True)
    except httpx2.HTTPError as error:
        raise Refused(f"the upstream can't be reached ({type(error).__name__})") from None


async def _read(response: httpx2.Response) -> bytes:
    try:
        return await response.aread()
    except httpx2.HTTPError as error:
        raise Refused(f"the upstream's reply broke off ({type(error).__name__})") from None
    finally:
        await response.aclose()


async def _start(send: Send, response: httpx2.Response, own: headers.Pairs) -> None:
    pairs = [*headers.for_client(response.headers.raw), *own]
    await send({"type": "http.response.start", "status": response.status_code, "headers": pairs})


async def _answer(
    send: Send, response: httpx2.Response, content: bytes, own: headers.Pairs
) -> None:
    await _start(send, response, [*own, (b"content-length", str(len(content)).encode())])
    await send({"type": "http.response.body", "body": content})
