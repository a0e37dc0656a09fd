"""A shorter way through Django for requests that soon end: pages, appends and payloads.

Django's own handler starts a thread for each request, opens SQLite again in it, and changes
threads twice for each middleware. That takes longer than a turn does.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core.exceptions import RequestAborted
from django.db import connection
from starlette.types import ASGIApp, Receive, Scope, Send

from ctxgc.agent.threads import in_pool
from ctxgc.django_internals.handler import OneThreadHandler

PAGE_THREADS = 4

_APPEND = re.compile(r"POST /api/v1/sessions/\w+/messages")
_PAYLOAD = re.compile(r"GET /api/v1/sessions/\w+/context")
# Downloads are left to Django's own handler, which stops one when its client has gone.
_PAGE = re.compile(r"GET /(?!static/|api/|.*/download/)(.*/)?")


class Shortcut:
    """An ASGI application, which leaves all other requests to the one that it is given.

    It also leaves a page to that one while all its threads for pages are taken, so a view that
    waits holds up no other.
    """

    def __init__(self, otherwise: ASGIApp) -> None:
        self.otherwise = otherwise
        self.handler: Any = OneThreadHandler()  # Django has its own types for ASGI's messages
        # SQLite has one writer at a time, and those that wait for it sleep and try again at random.
        writers = 1 if connection.vendor == "sqlite" else 8
        # They are apart, so that no payload waits behind a page or a blocked append.
        self.appends = ThreadPoolExecutor(writers, thread_name_prefix="ctxgc-appends")
        self.payloads = ThreadPoolExecutor(2, thread_name_prefix="ctxgc-payloads")
        self.pages = ThreadPoolExecutor(PAGE_THREADS, thread_name_prefix="ctxgc-pages")
        self.open_pages = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        asked = f"{scope.get('method')} {scope['path']}"
        if _APPEND.fullmatch(asked):
            await self._answer(self.appends, scope, receive, send)
        elif _PAYLOAD.fullmatch(asked):
            await self._answer(self.payloads, scope, receive, send)
        elif _PAGE.fullmatch(asked) and self.open_pages < PAGE_THREADS:
            self.open_pages += 1
            try:
                await self._answer(self.pages, scope, receive, send)
            finally:
                self.open_pages -= 1
        else:
            await self.otherwise(scope, receive, send)

    async def _answer(
        self, pool: ThreadPoolExecutor, scope: Scope, receive: Receive, send: Send
    ) -> None:
        try:
            body = await self.handler.read_body(receive)
        except RequestAborted:
            return
        with body:
            response = await in_pool(pool, self.handler.respond, scope, body)
        if not response.streaming:
            await self.handler.send_response(response, send)
            return
        # A stream may query as it goes, so it gets a thread, whose connection `close` gives back.
        async with ThreadSensitiveContext():
            try:
                await self.handler.send_response(response, send)
            finally:
                await sync_to_async(response.close)()
