"""The host, token, rate and size checks that every request passes before any route."""

import math
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from io import BytesIO

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.sessions.backends.db import SessionStore
from django.core.handlers.asgi import ASGIRequest
from django.db import Error as DatabaseError
from django.http.request import split_domain_port, validate_host
from django.urls import reverse
from django.utils.http import parse_header_parameters
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ctxgc.accounts.access import find_token, hash_secret
from ctxgc.accounts.tokens import note_failure
from ctxgc.agent.mcp_endpoint import token_in as mcp_token_in
from ctxgc.api import base
from ctxgc.engine.plain_text import shorten
from ctxgc.errors import BadInput, Refused, TooBig, TooOften
from ctxgc.formats.sources import MAX_FILE_BYTES
from ctxgc.lab.limits import MAX_BYTES
from ctxgc.launch.tickets import find_proxy_token
from ctxgc.models import Token, User
from ctxgc.proxy.headers import token_in as proxy_token_in
from ctxgc.proxy.refusals import refusal_for
from ctxgc.request_size import max_request_bytes, too_big
from ctxgc.threads import in_thread
from ctxgc.web.formatting import as_sentence
from ctxgc.web.middleware import cookies_without_nul

MINUTE = 60
MIN_CLEANUP_SIZE = 1_000
MB = 2**20
# Anyone may send this much, so ordinary requests need no lookup of the caller.
MAX_ANONYMOUS = MB
MAX_MCP_BYTES = 4 * MB


class RateLimiter:
    """A token bucket per caller, which holds a minute's requests. Not thread-safe."""

    def __init__(self) -> None:
        self._full_at: dict[str, float] = {}  # when each caller's bucket will be full again
        self._cleanup_size = MIN_CLEANUP_SIZE

    def __len__(self) -> int:
        return len(self._full_at)

    def admit(self, caller: str, per_minute: int, now: float) -> None:
        refill_seconds = max(self._full_at.get(caller, now) - now, 0) + MINUTE / per_minute
        if (wait := round(refill_seconds - MINUTE, 6)) > 0:
            seconds = math.ceil(wait)
            raise TooOften(
                f"the token is over its limit of {per_minute:,} requests a minute"
                f" (CTXGC_RATE_LIMIT); try again in {seconds} s",
                seconds,
            )
        self._full_at[caller] = now + refill_seconds
        if len(self._full_at) >= self._cleanup_size:  # or made-up tokens would fill the memory
            self._full_at = {key: at for key, at in self._full_at.items() if at > now}
            self._cleanup_size = max(MIN_CLEANUP_SIZE, 2 * len(self._full_at))


class SizeLimitedBody:
    """Wraps ASGI's `receive`, and raises TooBig as soon as the body is over the limit."""

    def __init__(self, receive: Receive, get_limit: Callable[[], Awaitable[int]]) -> None:
        self._receive, self._get_limit = receive, get_limit
        self._size = 0
        self._limit: int | None = None

    async def __call__(self) -> Message:
        message = await self._receive()
        self._size += len(message.get("body", b""))
        await self.check(self._size)
        return message

    async def check(self, size: int) -> None:
        if size <= min(MAX_ANONYMOUS, max_request_bytes()):
            return
        if self._limit is None:
            self._limit = await self._get_limit()
        if size > self._limit:
            raise too_big(self._limit)


def max_form_bytes(scope: Scope) -> int:
    """The body size limit for a console request. Queries the database, so call it in a thread."""
    request = ASGIRequest(scope, BytesIO())
    request.session = SessionStore(cookies_without_nul(request).get(settings.SESSION_COOKIE_NAME))
    user = get_user(request)
    if not (isinstance(user, User) and user.can_operate):
        raise TooBig(f"sign in as an operator to send more than {MAX_ANONYMOUS // MB} MB")
    uploads = {reverse("upload-add"): MAX_FILE_BYTES, reverse("lab"): MAX_BYTES + MAX_ANONYMOUS}
    return uploads.get(scope["path"], max_request_bytes())


class RequestChecks:
    """The checks for one API request. Subclasses adapt them to the proxy, MCP and pages."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.headers = scope, Headers(scope=scope)

    def secret(self) -> str:
        """The token, read exactly as the route will read it, so the right caller is limited."""
        return self.headers.get("authorization", "").partition(" ")[2]

    def token(self) -> Token:
        return find_token(self.secret())

    def note_failure(self, status: int, cause: str) -> None:
        with suppress(Refused, DatabaseError):
            note_failure(self.token(), status, cause)

    def check(self) -> None:
        host = ",".join(self.headers.getlist("host"))
        name, _ = split_domain_port(host)
        if not (name and validate_host(name, settings.ALLOWED_HOSTS)):
            raise BadInput(f"{shorten(name or host, 100)!r} is not in CTXGC_ALLOWED_HOSTS", "Host")

    async def largest(self) -> int:
        """The body size limit for this caller, in bytes. Raises if the caller is unknown."""
        await in_thread(self.token)
        return max_request_bytes()

    def refusal(self, error: Refused) -> Response:
        answer = base.refusal_response(error)
        malformed = type(error) is BadInput  # a bad header, so no route has run
        status = 400 if malformed else answer.status_code
        return Response(answer.content, status, dict(answer.headers))


class ProxyChecks(RequestChecks):
    def secret(self) -> str:
        return proxy_token_in(self.headers)

    def token(self) -> Token:
        return find_proxy_token(self.secret())

    def refusal(self, error: Refused) -> Response:
        return refusal_for(self.scope["path"], error)


class McpChecks(RequestChecks):
    def secret(self) -> str:
        return mcp_token_in(self.headers)

    async def largest(self) -> int:
        return min(await super().largest(), MAX_MCP_BYTES)


class PageChecks(RequestChecks):
    def secret(self) -> str:
        return ""

    def check(self) -> None:
        """Detect a misconfigured TLS proxy. (Django itself checks the host for pages.)

        It would otherwise show as an endless redirect, or as forms that always expire.
        """
        path = self.scope["path"].lstrip("/")
        exempt = (re.search(pattern, path) for pattern in settings.SECURE_REDIRECT_EXEMPT)
        if self.scope["scheme"] == "https" or any(exempt):
            return
        forwarded_proto = self.headers.get("x-forwarded-proto")
        if forwarded_proto == "https":
            peer, _ = self.scope.get("client") or ("", 0)
            raise BadInput(f"this came through a proxy at {peer}, which is not in CTXGC_TLS_PROXY")
        if settings.TLS_PROXY and forwarded_proto != "http" and "x-forwarded-for" in self.headers:
            raise BadInput("the proxy has to send X-Forwarded-Proto, as http or https")

    async def largest(self) -> int:
        return await in_thread(max_form_bytes, self.scope)

    def refusal(self, error: Refused) -> Response:
        status = 413 if isinstance(error, TooBig) else 400
        return PlainTextResponse(
            as_sentence(str(error)), status, {"X-Content-Type-Options": "nosniff"}
        )


# Shared by all mounts, since a token has one rate limit wherever it is used.
_rates = RateLimiter()


class RequestLimits:
    """ASGI middleware. It also answers any `Refused` that the wrapped application raises."""

    def __init__(self, application: ASGIApp, entry: type[RequestChecks]) -> None:
        self.application, self.entry = application, entry

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        entry, cause = self.entry(scope), ""

        async def send_and_note(message: Message) -> None:
            status = message.get("status", 0)
            # Not in an outage or over the rate limit, when more work would make things worse.
            # MCP clients get a 405 in passing.
            if 400 <= status <= 502 and status not in (405, 429, 500) and entry.secret():
                await in_thread(entry.note_failure, status, cause)
            await send(message)

        try:
            entry.check()
            _check_content_type(entry)
            if settings.RATE_LIMIT and (secret := entry.secret().strip()):
                _rates.admit(hash_secret(secret), settings.RATE_LIMIT, time.monotonic())
            body = SizeLimitedBody(receive, entry.largest)
            await body.check(int(entry.headers.get("content-length", 0)))
            await self.application(scope, body, send_and_note)
        except Refused as error:
            cause = str(error)
            await entry.refusal(error)(scope, receive, send_and_note)


def _check_content_type(entry: RequestChecks) -> None:
    """Django parses this header too early to answer a bad one with an error page."""
    try:
        parse_header_parameters(",".join(entry.headers.getlist("content-type")))
    except (ValueError, LookupError):
        raise BadInput("it can't be read", "Content-Type") from None
