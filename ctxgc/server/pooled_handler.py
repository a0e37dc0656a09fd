"""Serves pages, appends and payloads from pools of long-lived threads.

Django's own handler starts a thread for each request, opens SQLite again in it, and changes
threads twice for each middleware. That takes longer than the append or payload itself.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core.exceptions import RequestAborted
from starlette.types import ASGIApp, Receive, Scope, Send

from ctxgc.django_internals.handler import OneThreadHandler
from ctxgc.threads import in_pool

PAGE_THREADS = 4

_APPEND_ROUTE = re.compile(r"POST /api/v1/sessions/\w+/messages")
_PAYLOAD_ROUTE = re.compile(r"GET /api/v1/sessions/\w+/context")
# Downloads are left to Django's own handler, which stops one when its client has gone.
_PAGE_ROUTE = re.compile(r"GET /(?!static/|api/|.*/download/)(.*/)?")


class PooledHandler:
    """An ASGI application. All other requests go to `fallback`.

    So does a page while all the page threads are busy, so that a slow view blocks no other.
    """

    def __init__(self, fallback: ASGIApp) -> None:
        self.fallback = fallback
        self.handler: Any = OneThreadHandler()  # Django has its own types for ASGI's messages
        # Separate pools, so that no payload waits behind a page or a blocked append.
        self.appends = ThreadPoolExecutor(8, thread_name_prefix="ctxgc-appends")
        self.payloads = ThreadPoolExecutor(2, thread_name_prefix="ctxgc-payloads")
        self.pages = ThreadPoolExecutor(PAGE_THREADS, thread_name_prefix="ctxgc-pages")
        self.busy_page_threads = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = f"{scope.get('method')} {scope['path']}"
        if _APPEND_ROUTE.fullmatch(route):
            await self._serve_in_pool(self.appends, scope, receive, send)
        elif _PAYLOAD_ROUTE.fullmatch(route):
            await self._serve_in_pool(self.payloads, scope, receive, send)
        elif _PAGE_ROUTE.fullmatch(route) and self.busy_page_threads < PAGE_THREADS:
            self.busy_page_threads += 1
            try:
                await self._serve_in_pool(self.pages, scope, receive, send)
            finally:
                self.busy_page_threads -= 1
        else:
            await self.fallback(scope, receive, send)

    async def _serve_in_pool(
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
        # A stream may run queries, so it gets its own thread. `close` releases its connection.
        async with ThreadSensitiveContext():
            try:
                await self.handler.send_response(response, send)
            finally:
                await sync_to_async(response.close)()
