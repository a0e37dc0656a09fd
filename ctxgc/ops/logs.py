"""Logging to standard error, as text or JSON lines, with secrets redacted."""

import json
import logging
import os
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ctxgc.engine.keep.secrets import REDACTED, redact
from ctxgc.outages import outage_cause

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECRET_IN_PATH = re.compile(r"(?<=/login/)[\w-]{16,}|ctxgc_run_[0-9a-f]+")
_SECRET_VARIABLE = re.compile("KEY|TOKEN|PASSWORD|SECRET|WEBHOOK")
_MIN_SECRET_CHARS = 8

_request_logger = logging.getLogger("ctxgc.requests")


def logging_config(format: str, level: str) -> dict[str, Any]:
    """Django's LOGGING. Libraries stay at WARNING or above: below it they log URLs and bodies."""
    libraries = "ERROR" if level == "error" else "WARNING"
    handler = {"class": "logging.StreamHandler", "formatter": "chosen", "filters": [shorten_outage]}
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"chosen": {"()": JsonFormatter if format == "json" else TextFormatter}},
        "handlers": {"stderr": handler},
        "root": {"handlers": ["stderr"], "level": libraries},
        "loggers": {
            "ctxgc": {"level": level.upper()},
            "django": {"level": libraries},
            "django.request": {"level": "ERROR"},  # its warnings are all in the request log
            "psycopg": {"level": "ERROR"},  # its warnings repeat the errors that callers get
        },
    }


def shorten_outage(record: logging.LogRecord) -> bool:
    """A filter. In an outage every request fails, and tracebacks would only fill the disk."""
    if record.exc_info and (cause := outage_cause(record.exc_info[1])):
        record.msg, record.args, record.exc_info = f"{record.getMessage()} ({cause})", (), None
    return True


def redact_secrets(text: str) -> str:
    """Redact anything that looks like a secret, and the values of secret environment variables."""
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(value := value.strip()) >= _MIN_SECRET_CHARS:
            text = text.replace(value, REDACTED)
    return redact(_SECRET_IN_PATH.sub(REDACTED, text))


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return redact_secrets(super().format(record))


class JsonFormatter(logging.Formatter):
    """One JSON object per record. `extra={"fields": {...}}` adds keys to it."""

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
            {k: redact_secrets(v) if isinstance(v, str) else v for k, v in line.items()}
        )


class RequestLogMiddleware:
    """ASGI middleware that logs each finished request, without its query, headers or body.

    `observe` is called with the request's path, status and duration in seconds.
    """

    def __init__(self, application: "ASGIApp", observe: Callable[[str, int, float], None]) -> None:
        self.application, self.observe = application, observe

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        if scope["type"] != "http":
            return await self.application(scope, receive, send)
        started, status = time.monotonic(), 0

        async def send_and_record(message: "Message") -> None:
            nonlocal status
            status = status or message.get("status", 0)
            await send(message)

        try:
            await self.application(scope, receive, send_and_record)
        except Exception:
            status = status or 500
            raise
        finally:
            seconds = time.monotonic() - started
            self.observe(scope["path"], status, seconds)
            fields = {
                "method": scope["method"],
                "path": quote(scope["path"], errors="replace"),
                "status": status,
                "duration_ms": round(seconds * 1000, 1),
                "client": (scope.get("client") or [""])[0],
            }
            # Health checks come every few seconds, so only failures are logged at INFO.
            level = logging.DEBUG if (scope["path"], status) == ("/healthz", 200) else logging.INFO
            text = "%(method)s %(path)s %(status)s %(duration_ms)s ms %(client)s"
            _request_logger.log(level, text, fields, extra={"fields": fields})
