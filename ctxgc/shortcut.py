"""A shorter way through Django for requests that soon end: pages, appends and payloads.

Django's own handler starts a thread for each request, opens SQLite again in it, and changes
threads twice for each middleware. That takes longer than a turn does.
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

_APPEND = re.compile(r"POST /api/v1/sessions/\w+/messages")
_PAYLOAD = re.compile(r"GET /api/v1/sessions/\w+/context")
# Not what is streamed, and not the health check, which must not wait its turn.
_PAGE = re.compile(r"GET /(?!static/|api/|.*/download/)(.*/)?")


class Shortcut:
    """An ASGI application, which leaves all other requests to the one that it is given."""

    def __init__(self, otherwise: ASGIApp) -> None:
        self.otherwise = otherwise
        self.handler: Any = _InOneThread()  # Django has its own types for ASGI's messages
        # SQLite has one writer at a time, and those that wait for it sleep and try again at random.
        writers = 1 if connection.vendor == "sqlite" else 8
        # They are apart, so that no payload waits behind a page or a blocked append.
        self.pools = {
            _APPEND: ThreadPoolExecutor(writers, thread_name_prefix="ctxgc-appends"),
            _PAYLOAD: ThreadPoolExecutor(2, thread_name_prefix="ctxgc-payloads"),
            _PAGE: ThreadPoolExecutor(4, thread_name_prefix="ctxgc-pages"),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        asked = f"{scope.get('method')} {scope['path']}"
        pool = next((pool for kind, pool in self.pools.items() if kind.fullmatch(asked)), None)
        if pool is None:
            await self.otherwise(scope, receive, send)
            return
        try:
            body = await self.handler.read_body(receive)
        except RequestAborted:
            return
        with body:
            response = await in_pool(pool, self.handler.respond, scope, body)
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
