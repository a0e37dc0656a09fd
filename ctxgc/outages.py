"""Failures of the database or the disk. They are nobody's mistake, and they pass."""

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

_SQLITE = {
    sqlite3.SQLITE_BUSY: BUSY,
    sqlite3.SQLITE_CANTOPEN: DOWN,
    sqlite3.SQLITE_FULL: FULL,
    sqlite3.SQLITE_IOERR: FAILING,
    sqlite3.SQLITE_READONLY: READ_ONLY,
}
# By SQLSTATE, or else by its class.
_POSTGRESQL = {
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


def outage_behind(error: BaseException | None) -> str:
    """What is wrong, in words that anyone may be shown. Empty for any other kind of error."""
    if isinstance(error, OSError):
        return FULL if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else ""
    if not isinstance(error, Error):
        return ""
    original = error.__cause__
    if isinstance(original, sqlite3.Error):
        return _SQLITE.get(getattr(original, "sqlite_errorcode", 0) & 0xFF, "")
    if state := getattr(original, "sqlstate", None):
        return _POSTGRESQL.get(state) or _POSTGRESQL.get(state[:2], "")
    return DOWN if isinstance(error, OperationalError | InterfaceError) else ""


def report_outage(error: BaseException) -> str:
    """As `outage_behind`. It is logged in one line: every request meets it while it lasts."""
    if cause := outage_behind(error):
        logger.error("%s: %s", cause.capitalize(), " ".join(str(error).split()))
    return cause


def advice(cause: str) -> str:
    return f"{cause}; try again shortly"


class AnswerOutages:
    """For what Django's handlers don't see: the proxy, MCP, and a large body on its way to disk."""

    def __init__(self, application: "ASGIApp") -> None:
        self.application = application

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        answered = False

        async def noting(message: "Message") -> None:
            nonlocal answered
            answered = True
            await send(message)

        try:
            await self.application(scope, receive, noting)
        except (Error, OSError) as error:
            if answered or scope["type"] != "http" or not (cause := report_outage(error)):
                raise
            fields = {"Content-Type": "application/json", "Retry-After": RETRY_AFTER}
            headers = [(name.lower().encode(), value.encode()) for name, value in fields.items()]
            await send({"type": "http.response.start", "status": 503, "headers": headers})
            await send({"type": "http.response.body", "body": _body(scope["path"], advice(cause))})


def _body(path: str, text: str) -> bytes:
    body: object = {"error": {"code": "unavailable", "message": text, "field": None}}
    if path.startswith("/proxy/"):
        body = {"type": "error", "error": {"type": "api_error", "message": f"ctxgc: {text}"}}
    return json.dumps(body).encode()
