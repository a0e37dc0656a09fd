"""Sending a request upstream, and its reply back as it comes."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import httpx2
from starlette.types import Send

from ctxgc.engine.values import Dialect
from ctxgc.errors import Refused
from ctxgc.formats.dialects.interface import HeaderPairs
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.dialects.replies import Reply
from ctxgc.formats.dialects.rounds import RoundJoiner
from ctxgc.formats.jsontext import dumps
from ctxgc.llm.overflow import read_overflow
from ctxgc.llm.tools import PROXY_TOOLS
from ctxgc.proxy import headers, requests
from ctxgc.proxy.recall import MAX_ROUNDS
from ctxgc.proxy.recording import Recording
from ctxgc.proxy.requests import Forward
from ctxgc.threads import in_thread

# As long as the providers' SDKs wait.
TIMEOUT = httpx2.Timeout(600, connect=10)

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class Relay:
    """One collected request. Its reply is recorded before it ends, if no writer is in the way."""

    def __init__(
        self,
        client: httpx2.AsyncClient,
        url: httpx2.URL,
        dialect: Dialect,
        forward: Forward,
        send: Send,
    ) -> None:
        self.client, self.url, self.forward, self.send = client, url, forward, send
        self.module = DIALECTS[dialect]
        self.reader = self.module.reply_reader()
        self.joiner: RoundJoiner | None = None  # if the model may call the proxy's tools
        self.shown = self.module.reply_reader()  # reads what the joiner lets through
        self.streaming = False
        self.recording: asyncio.Task[None] | None = None

    async def run(self) -> None:
        try:
            response = await self.ask()
            if response.is_client_error and await self.shrink(response):
                response = await self.ask()
            self.joiner = self.module.round_joiner(PROXY_TOOLS) if self.forward.recalls else None
            while recalling := await self.relay(response):
                response = await self.next_round(recalling)
        except Refused:
            self.forward.exchange.status = 502
            if not self.streaming:  # or the client sees its stream break off
                raise
        except asyncio.CancelledError:  # the client has hung up
            if not self.recording:
                self.forward.exchange.status = 0
            raise
        finally:
            await self.record(None)
            assert self.recording
            await asyncio.shield(self.recording)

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

    async def relay(self, response: httpx2.Response) -> Reply | None:
        """Returns the reply if the proxy has to answer it, and None once the client has its own."""
        if response.is_success and "text/event-stream" in response.headers.get("content-type", ""):
            return await self.stream(response)
        if self.streaming:
            await self.fail_stream(await _read(response))
            return None
        return await self.whole(response)

    async def next_round(self, reply: Reply) -> httpx2.Response:
        assert self.joiner
        self.forward = await in_thread(requests.next_round, self.forward, reply)
        self.reader = self.module.reply_reader()
        self.joiner.next_round()
        self.joiner.may_continue = self.joiner.round < MAX_ROUNDS
        return await self.ask()

    async def whole(self, response: httpx2.Response) -> Reply | None:
        content, reply, shown = await _read(response), None, None
        if response.is_success:
            try:
                reply = self.reader.read_response(body := json.loads(content))
                if self.joiner and reply.message:
                    joined = self.joiner.join(body)
                    if self.joiner.continues:
                        return reply
                    shown = self.shown.read_response(joined)
                    content = content if joined == body else dumps(joined).encode()
            except UNREADABLE:
                self.not_recorded("it could not be read")
        await self.record(reply, shown)
        await _answer(self.send, response, content, self.own_headers())
        return None

    async def stream(self, response: httpx2.Response) -> Reply | None:
        try:
            if not self.streaming:
                await _start(self.send, response, self.own_headers())
                self.streaming = True
            async for chunk in response.aiter_bytes():
                if recalling := await self.follow(chunk, partial(self.reader.feed, chunk)):
                    return recalling
        except httpx2.HTTPError:
            await self.follow(b"", partial(self.reader.close, cleanly=False))
            return None  # with the response unfinished, so that the client sees it break off too
        finally:
            await response.aclose()
        end = b"\n\n" if self.joiner and not self.reader.ended else b""  # of a last, open event
        if not (recalling := await self.follow(end, partial(self.reader.close, cleanly=True))):
            await self.send({"type": "http.response.body"})
        return recalling

    async def follow(self, chunk: bytes, read: Callable[[], None]) -> Reply | None:
        """Reads a chunk and passes it on. The last one waits for the reply's recording."""
        try:
            if self.joiner:
                chunk = self.joiner.feed(chunk)
                self.shown.feed(chunk)
            if not self.recording:
                read()
                reply = self.reader.reply() if self.reader.ended else None
                if reply and reply.message and self.joiner and self.joiner.continues:
                    await self.pass_chunk(chunk)
                    return reply
                if reply:
                    await self.record(reply, self.shown.reply() if self.joiner else None)
        except UNREADABLE:
            self.not_recorded("its stream could not be read")
            await self.record(None)
        await self.pass_chunk(chunk)
        return None

    async def pass_chunk(self, chunk: bytes) -> None:
        if chunk:
            await self.send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def fail_stream(self, error: bytes) -> None:
        """A later round was refused, and the client has had its status already."""
        await self.record(None)
        await self.pass_chunk(b"event: error\ndata: " + b" ".join(error.splitlines()) + b"\n\n")
        await self.send({"type": "http.response.body"})

    async def record(self, reply: Reply | None, shown: Reply | None = None) -> None:
        if self.recording:
            return
        if reply and reply.fault:
            self.forward.exchange.status = 502
            self.not_recorded(reply.fault)
        if reply and shown:  # the client knows it by these
            reply = replace(reply, id=shown.id, first_item=shown.first_item)
        message = shown.message if shown else None
        self.recording = asyncio.create_task(
            in_thread(requests.record, self.forward, reply, message)
        )
        turn, recalled = self.forward.turn, self.joiner and self.joiner.has_hidden_calls
        # The next request would bring neither a recall, nor a reply that it names by id.
        if self.forward.keeps_reply or recalled:
            await asyncio.shield(self.recording)
        elif turn and turn.resent.hashes:
            await turn.recording.wait_unless_blocked(self.recording, turn.resent.hashes[-1])
        else:
            await Recording().wait_unless_blocked(self.recording, "no request")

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
    try:
        await _start(send, response, [])
        async for chunk in response.aiter_bytes():
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    except httpx2.HTTPError:
        return  # with the response unfinished, so that the client sees it break off too
    finally:
        await response.aclose()
    await send({"type": "http.response.body"})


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
