"""Temporary failures of the database or the disk, which are answered with status 503."""

import errno
import json
import logging
import sqlite3
from typing import TYPE_CHECKING

from django.db import Error, InterfaceError, OperationalError

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

logger = logging.getLogger(__name__)

RETRY_AFTER = "2"  # seconds

DOWN = "the database can't be reached"
BUSY = "the database is too busy"
FULL = "the disk is full"
FAILING = "the database's disk is full or failing"
READ_ONLY = "the database is read-only"

_SQLITE_CAUSES = {
    sqlite3.SQLITE_BUSY: BUSY,
    sqlite3.SQLITE_CANTOPEN: DOWN,
    sqlite3.SQLITE_FULL: FULL,
    sqlite3.SQLITE_IOERR: FAILING,
    sqlite3.SQLITE_READONLY: READ_ONLY,
}
# Keyed by SQLSTATE, or by its first two characters.
_POSTGRESQL_CAUSES = {
    "08": DOWN,
    "25006": READ_ONLY,  # as the old primary is, after a failover
    "40": BUSY,
    "53": BUSY,
    "53100": FULL,
    "55P03": BUSY,
    "57": DOWN,
    "57014": BUSY,
    "58": FAILING,
}


def outage_cause(error: BaseException | None) -> str:
    """The outage that caused the error, in words safe to show anyone. Empty if there is none."""
    if isinstance(error, OSError):
        return FULL if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else ""
    if not isinstance(error, Error):
        return ""
    original = error.__cause__
    if isinstance(original, sqlite3.Error):
        return _SQLITE_CAUSES.get(getattr(original, "sqlite_errorcode", 0) & 0xFF, "")
    if state := getattr(original, "sqlstate", None):
        return _POSTGRESQL_CAUSES.get(state) or _POSTGRESQL_CAUSES.get(state[:2], "")
    return DOWN if isinstance(error, OperationalError | InterfaceError) else ""


def log_outage(error: BaseException) -> str:
    """Return the outage that caused the error, if any, and log it without a traceback."""
    if cause := outage_cause(error):
        logger.error("%s: %s", cause.capitalize(), " ".join(str(error).split()))
    return cause


def retry_message(cause: str) -> str:
    return f"{cause}; try again shortly"


class OutageMiddleware:
    """ASGI middleware for outages outside Django's handlers: in the proxy, MCP or an upload."""

    def __init__(self, application: "ASGIApp") -> None:
        self.application = application

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        response_started = False

        async def send_and_record(message: "Message") -> None:
            nonlocal response_started
            response_started = True
            await send(message)

        try:
            await self.application(scope, receive, send_and_record)
        except (Error, OSError) as error:
            if response_started or scope["type"] != "http" or not (cause := log_outage(error)):
                raise
            headers = [(b"content-type", b"application/json")]
            headers.append((b"retry-after", RETRY_AFTER.encode()))
            await send({"type": "http.response.start", "status": 503, "headers": headers})
            await send(
                {"type": "http.response.body", "body": _body(scope["path"], retry_message(cause))}
            )


def _body(path: str, text: str) -> bytes:
    body: object = {"error": {"code": "unavailable", "message": text, "field": None}}
    if path.startswith("/proxy/"):
        body = {"type": "error", "error": {"type": "api_error", "message": f"ctxgc: {text}"}}
    return json.dumps(body).encode()
