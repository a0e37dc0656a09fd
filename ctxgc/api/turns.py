"""A shorter way through Django for the two requests of a turn: an append, and the payload.

Django's own handler starts a thread for each request, opens SQLite again in it, and changes
threads twice for each middleware. That takes longer than the turn does.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.exception import convert_exception_to_response
from django.db import connection
from django.http import HttpResponseBase
from django.utils.module_loading import import_string
from starlette.types import ASGIApp, Receive, Scope, Send

from ctxgc.agent.threads import in_pool

_TURN = re.compile(r"/api/v1/sessions/\w+/(messages|context)\Z")


class Turns:
    """An ASGI application, which leaves all other requests to the one that it is given."""

    def __init__(self, otherwise: ASGIApp) -> None:
        self.otherwise = otherwise
        self.handler: Any = _InOneThread()  # Django has its own types for ASGI's messages
        # SQLite has one writer at a time, and those that wait for it sleep and try again at random.
        writers = 1 if connection.vendor == "sqlite" else 8
        # They are apart, so that no payload waits behind an append that waits for a lock.
        self.pools = {
            "messages": ThreadPoolExecutor(writers, thread_name_prefix="ctxgc-appends"),
            "context": ThreadPoolExecutor(2, thread_name_prefix="ctxgc-payloads"),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (match := _TURN.match(scope["path"])):
            await self.otherwise(scope, receive, send)
            return
        try:
            body = await self.handler.read_body(receive)
        except RequestAborted:
            return
        with body:
            response = await in_pool(self.pools[match[1]], self.handler.respond, scope, body)
        await self.handler.send_response(response, send)


class _InOneThread(ASGIHandler):
    """With the same middleware, but for the one that serves static files, which is only async."""

    def load_middleware(self, is_async: bool = False) -> None:
        django: Any = self
        chain: Any = convert_exception_to_response(django._get_response)
        loaded = []
        for middleware in map(import_string, reversed(settings.MIDDLEWARE)):
            if getattr(middleware, "sync_capable", True):
                loaded.append(middleware(chain))
                chain = convert_exception_to_response(loaded[-1])

        def hooks(name: str) -> list[Any]:
            return [getattr(each, name) for each in loaded if hasattr(each, name)]

        self._view_middleware = hooks("process_view")[::-1]
        self._template_response_middleware = hooks("process_template_response")
        self._exception_middleware = hooks("process_exception")
        self._middleware_chain = chain

    def respond(self, scope: Scope, body: IO[bytes]) -> HttpResponseBase:
        request, refusal = self.create_request(dict(scope), body)
        return self.get_response(request) if request else refusal  # type: ignore[return-value]
