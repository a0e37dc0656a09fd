"""What goes to standard error while ctxgc runs: text or JSON lines, with no secret in either."""

import json
import logging
import os
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ctxgc.engine.secrets import REDACTED, redact
from ctxgc.outages import outage_behind

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SIGN_IN_LINK = re.compile(r"(?<=/login/)[\w-]{16,}")
_SECRET_VARIABLE = re.compile("KEY|TOKEN|PASSWORD|SECRET|WEBHOOK")
_SHORTEST_SECRET = 8

_requests = logging.getLogger("ctxgc.requests")


def configuration(format: str, level: str) -> dict[str, Any]:
    """Libraries never go below warnings, where they would log URLs and requests' bodies."""
    libraries = "ERROR" if level == "error" else "WARNING"
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"chosen": {"()": JsonLines if format == "json" else Text}},
        "handlers": {
            "stderr": {"class": "logging.StreamHandler", "formatter": "chosen", "filters": [brief]}
        },
        "root": {"handlers": ["stderr"], "level": libraries},
        "loggers": {
            "ctxgc": {"level": level.upper()},
            "django": {"level": libraries},
            "django.request": {"level": "ERROR"},  # its warnings are all in the request log
            "psycopg": {"level": "ERROR"},  # its warnings repeat the errors that callers get
        },
    }


def brief(record: logging.LogRecord) -> bool:
    """An outage fails everything alike, and tracebacks would only fill the disk further."""
    if record.exc_info and (cause := outage_behind(record.exc_info[1])):
        record.msg, record.args, record.exc_info = f"{record.getMessage()} ({cause})", (), None
    return True


def without_secrets(text: str) -> str:
    """Takes out what looks like a secret, and those in the environment whatever they look like."""
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(value := value.strip()) >= _SHORTEST_SECRET:
            text = text.replace(value, REDACTED)
    return redact(_SIGN_IN_LINK.sub(REDACTED, text))


class Text(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


class JsonLines(logging.Formatter):
    """What a record has in `extra={"fields": {...}}` becomes keys of its line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(
            {k: without_secrets(v) if isinstance(v, str) else v for k, v in line.items()}
        )


class RequestLog:
    """A line for each request, once it is over. It has no query, header or body.

    `note` is told each one's path, status and seconds.
    """

    def __init__(self, application: "ASGIApp", note: Callable[[str, int, float], None]) -> None:
        self.application, self.note = application, note

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        if scope["type"] != "http":
            return await self.application(scope, receive, send)
        started, status = time.monotonic(), 0

        async def noting(message: "Message") -> None:
            nonlocal status
            status = status or message.get("status", 0)
            await send(message)

        try:
            await self.application(scope, receive, noting)
        except Exception:
            status = status or 500
            raise
        finally:
            seconds = time.monotonic() - started
            self.note(scope["path"], status, seconds)
            fields = {
                "method": scope["method"],
                "path": quote(scope["path"], errors="replace"),
                "status": status,
                "duration_ms": round(seconds * 1000, 1),
                "client": (scope.get("client") or [""])[0],
            }
            # A health check comes every few seconds, and is news only when it fails.
            level = logging.DEBUG if (scope["path"], status) == ("/healthz", 200) else logging.INFO
            text = "%(method)s %(path)s %(status)s %(duration_ms)s ms %(client)s"
            _requests.log(level, text, fields, extra={"fields": fields})
