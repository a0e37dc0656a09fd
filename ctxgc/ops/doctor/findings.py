from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import urlsplit

from ctxgc.engine.plain_text import shorten
from ctxgc.ops.logs import redact_secrets


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"  # nothing is broken, but the operator should know
    FAULT = "fault"


@dataclass(frozen=True, slots=True)
class CheckResult:
    level: Level
    text: str
    advice: str = ""
    session: str = ""
    repairable: bool = False  # by `actions.database.repair`


def ok(text: str) -> CheckResult:
    return CheckResult(Level.OK, _sanitize(text))


def warning(text: str, advice: str, session: str = "") -> CheckResult:
    return CheckResult(Level.WARNING, _sanitize(text), advice, session)


def fault(text: str, advice: str, session: str = "", *, repairable: bool = False) -> CheckResult:
    return CheckResult(Level.FAULT, _sanitize(text), advice, session, repairable)


def url_without_secrets(url: str) -> str:
    """The URL without its credentials and query, which can hold a password."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _sanitize(text: str) -> str:
    """One short line without secrets: errors can quote them, and reports get shared."""
    return shorten(" ".join(redact_secrets(text).split()), 400)
