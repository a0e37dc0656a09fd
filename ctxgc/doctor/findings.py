from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import urlsplit

from ctxgc.engine.prose import shorten
from ctxgc.logs import without_secrets


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"  # it works as it is meant to, and someone should know
    FAULT = "fault"


@dataclass(frozen=True, slots=True)
class Finding:
    level: Level
    text: str
    advice: str = ""
    session: str = ""
    repairable: bool = False  # by `actions.database.repair`


def ok(text: str) -> Finding:
    return Finding(Level.OK, _line(text))


def warning(text: str, advice: str, session: str = "") -> Finding:
    return Finding(Level.WARNING, _line(text), advice, session)


def fault(text: str, advice: str, session: str = "", *, repairable: bool = False) -> Finding:
    return Finding(Level.FAULT, _line(text), advice, session, repairable)


def shown(url: str) -> str:
    """Without the places in which a URL can hold a password."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _line(text: str) -> str:
    """Reports get pasted into tickets, and errors quote what they were given."""
    return shorten(" ".join(without_secrets(text).split()), 400)
