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
from ctxgc.formats.sources import LARGEST_FILE
from ctxgc.models import User
from ctxgc.queries.lab.limits import MOST_BYTES
from ctxgc.web.middleware import cookies_of

MB = 2**20
# Anyone may send this much, so ordinary requests need no lookup of the caller.
MAX_ANONYMOUS = MB
LARGEST_FOR_MCP = 4 * MB


class Body:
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
        if size <= min(MAX_ANONYMOUS, largest_request()):
            return
        if self._limit is None:
            self._limit = await self._get_limit()
        if size > self._limit:
            megabytes = self._limit // MB
            shown = f"{megabytes // 1024} GB" if megabytes >= 1024 else f"{megabytes} MB"
            raise TooBig(f"the request is over the limit of {shown}")


def largest_request() -> int:
    return settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0


def largest_form(scope: Scope) -> int:
    """The body size limit for a console request. Queries the database, so call it in a thread."""
    request = ASGIRequest(scope, BytesIO())
    request.session = SessionStore(cookies_of(request).get(settings.SESSION_COOKIE_NAME))
    user = get_user(request)
    if not (isinstance(user, User) and user.can_operate):
        raise TooBig(f"sign in as an operator to send more than {MAX_ANONYMOUS // MB} MB")
    uploads = {reverse("upload-add"): LARGEST_FILE, reverse("lab"): MOST_BYTES + MAX_ANONYMOUS}
    return uploads.get(scope["path"], largest_request())
