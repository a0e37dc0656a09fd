"""Runs the request checks, cheapest first. Only the size check reads the body."""

import time

from django.conf import settings
from django.utils.http import parse_header_parameters
from starlette.types import ASGIApp, Receive, Scope, Send

from ctxgc.errors import BadInput, Refused
from ctxgc.gate.bodies import SizeLimitedBody
from ctxgc.gate.entries import RequestChecks
from ctxgc.gate.rate import RateLimiter
from ctxgc.queries.access import hash_secret

# Shared by all mounts, since a token has one rate limit wherever it is used.
_rates = RateLimiter()


class RequestLimits:
    """ASGI middleware. It also answers any `Refused` that the wrapped application raises."""

    def __init__(self, application: ASGIApp, entry: type[RequestChecks]) -> None:
        self.application, self.entry = application, entry

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        entry = self.entry(scope)
        try:
            entry.check()
            _check_content_type(entry)
            if settings.RATE_LIMIT and (secret := entry.secret().strip()):
                _rates.admit(hash_secret(secret), settings.RATE_LIMIT, time.monotonic())
            body = SizeLimitedBody(receive, entry.largest)
            await body.check(int(entry.headers.get("content-length", 0)))
            await self.application(scope, body, send)
        except Refused as error:
            await entry.refusal(error)(scope, receive, send)


def _check_content_type(entry: RequestChecks) -> None:
    """Django parses this header too early to answer a bad one with an error page."""
    try:
        parse_header_parameters(",".join(entry.headers.getlist("content-type")))
    except (ValueError, LookupError):
        raise BadInput("it can't be read", "Content-Type") from None
