"""A payload before it is put into a provider's format."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum

from ctxgc.engine.values import Kind, Message, Part, Role


class Share(StrEnum):
    """The headings under which a payload's tokens are counted."""

    SYSTEM = "system"
    TOOLS = "tools"
    METADATA = "metadata"
    NOTE = "note"
    SUMMARY = "summary"
    LEDGER = "ledger"
    PINNED = "pinned"
    LIVE = "live"
    STUBS = "stubs"
    CALIBRATION = "calibration"


@dataclass(frozen=True, slots=True)
class Piece:
    """Content to send: a part or its stub or, with no part, text of our own."""

    kind: Kind
    text: str
    part: Part | None = None
    origin: Message | None = None
    call_id: str = ""
    share: Share = Share.METADATA  # what text of our own is


@dataclass(frozen=True, slots=True)
class Entry:
    """A message to send. Every tool result is an entry of its own, straight after its call."""

    role: Role
    pieces: tuple[Piece, ...]
    origin: Message | None = None
    intact: bool = True  # nothing up to here is missing, so references by position still hold


@dataclass(frozen=True, slots=True)
class Payload:
    entries: tuple[Entry, ...]
    shares: Counter[Share]
    counted: int  # by the meter, with all room that is reserved: what the collector plans with
    unbound: bool = False

    @property
    def tokens(self) -> int:
        return self.shares.total()
