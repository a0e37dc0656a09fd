"""Body size limits. Without them Django would store a whole body before authenticating."""

from collections.abc import Awaitable, Callable
from io import BytesIO

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.sessions.backends.db import SessionStore
from django.core.handlers.asgi import ASGIRequest
from django.urls import reverse
from starlette.types import Message, Receive, Scope

from ctxgc.errors import TooBig
from ctxgc.formats.sources import MAX_FILE_BYTES
from ctxgc.models import User
from ctxgc.queries.lab.limits import MAX_BYTES
from ctxgc.web.middleware import cookies_without_nul

MB = 2**20
# Anyone may send this much, so ordinary requests need no lookup of the caller.
MAX_ANONYMOUS = MB
MAX_MCP_BYTES = 4 * MB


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
            megabytes = self._limit // MB
            shown = f"{megabytes // 1024} GB" if megabytes >= 1024 else f"{megabytes} MB"
            raise TooBig(f"the request is over the limit of {shown}")


def max_request_bytes() -> int:
    return settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0


def max_form_bytes(scope: Scope) -> int:
    """The body size limit for a console request. Queries the database, so call it in a thread."""
    request = ASGIRequest(scope, BytesIO())
    request.session = SessionStore(cookies_without_nul(request).get(settings.SESSION_COOKIE_NAME))
    user = get_user(request)
    if not (isinstance(user, User) and user.can_operate):
        raise TooBig(f"sign in as an operator to send more than {MAX_ANONYMOUS // MB} MB")
    uploads = {reverse("upload-add"): MAX_FILE_BYTES, reverse("lab"): MAX_BYTES + MAX_ANONYMOUS}
    return uploads.get(scope["path"], max_request_bytes())
