"""Sending a request upstream, and its reply back as it comes."""

import asyncio
import json
from collections.abc import Callable
from functools import partial

import httpx2
from starlette.types import Send

from ctxgc.engine.values import Dialect
from ctxgc.errors import Refused
from ctxgc.formats.dialects.interface import HeaderPairs
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.dialects.replies import Reply
from ctxgc.llm.overflow import read_overflow
from ctxgc.proxy import headers, requests
from ctxgc.proxy.requests import Forward
from ctxgc.threads import in_thread

# As long as the providers' SDKs wait.
TIMEOUT = httpx2.Timeout(600, connect=10)

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class Relay:
    """One collected request. Its reply is recorded before the client can act on it."""

    def __init__(
        self,
        client: httpx2.AsyncClient,
        url: httpx2.URL,
        dialect: Dialect,
        forward: Forward,
        send: Send,
    ) -> None:
        self.client, self.url, self.forward, self.send = client, url, forward, send
        self.reader = DIALECTS[dialect].reply_reader()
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
        except asyncio.CancelledError:  # the client has hung up
            if not self.recorded:
                self.forward.exchange.status = 0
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
                reply = self.reader.read_response(json.loads(content))
            except UNREADABLE:
                self.not_recorded("it could not be read")
        await self.record(reply)
        await _answer(self.send, response, content, self.own_headers())

    async def stream(self, response: httpx2.Response) -> None:
        try:
            await _start(self.send, response, self.own_headers())
            async for chunk in response.aiter_bytes():
                await self.follow(partial(self.reader.feed, chunk))
                await self.send({"type": "http.response.body", "body": chunk, "more_body": True})
        except httpx2.HTTPError:
            await self.follow(partial(self.reader.close, cleanly=False))
            return  # with the response unfinished, so that the client sees it break off too
        finally:
            await response.aclose()
        await self.follow(partial(self.reader.close, cleanly=True))
        await self.send({"type": "http.response.body"})

    async def follow(self, read: Callable[[], None]) -> None:
        """Reads on, and records the reply as soon as the stream has ended."""
        if self.recorded:
            return
        try:
            read()
            if not self.reader.ended:
                return
            reply = self.reader.reply()
        except UNREADABLE:
            self.not_recorded("its stream could not be read")
            reply = None
        await self.record(reply)

    async def record(self, reply: Reply | None) -> None:
        if self.recorded:
            return
        self.recorded = True
        if reply and reply.fault:
            self.forward.exchange.status = 502
            self.not_recorded(reply.fault)
        await asyncio.shield(in_thread(requests.record, self.forward, reply))

    def not_recorded(self, cause: str) -> None:
        """An earlier fault stays, since it says whether the request went out uncollected."""
        faults = (self.forward.exchange.fault, f"The reply was not recorded: {cause}")
        self.forward.exchange.fault = ". ".join(filter(None, faults))

    def own_headers(self) -> HeaderPairs:
        turn = self.forward.turn
        id = self.forward.exchange.session_id or (turn and turn.context.session.id)
        return [(b"x-ctxgc-session-id", id.encode())] if id else []


async def pass_on(client: httpx2.AsyncClient, request: httpx2.Request, send: Send) -> None:
    response = await _open(client, request)
    await _answer(send, response, await _read(response), [])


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


async def _start(send: Send, response: httpx2.Response, own: HeaderPairs) -> None:
    pairs = [*headers.for_client(response.headers.raw), *own]
    await send({"type": "http.response.start", "status": response.status_code, "headers": pairs})


async def _answer(send: Send, response: httpx2.Response, content: bytes, own: HeaderPairs) -> None:
    await _start(send, response, [*own, (b"content-length", str(len(content)).encode())])
    await send({"type": "http.response.body", "body": content})
