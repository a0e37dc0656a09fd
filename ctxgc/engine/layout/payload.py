"""A payload before it is put into a provider's format."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum

from ctxgc.engine.values import Kind, Message, Part, Role


class TokenCategory(StrEnum):
    """The categories in which a payload's tokens are counted."""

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
    """Content to send: a part, its stub or, if `part` is None, text that ctxgc adds."""

    kind: Kind
    text: str
    part: Part | None = None
    origin: Message | None = None
    call_id: str = ""
    share: TokenCategory = TokenCategory.METADATA  # the category of added text
    late: bool = False  # a further result of a running call, which may be many messages back


@dataclass(frozen=True, slots=True)
class PayloadEntry:
    """A message to send. Every tool result is an entry of its own, straight after its call."""

    role: Role
    pieces: tuple[Piece, ...]
    origin: Message | None = None
    intact: bool = True  # nothing up to here is missing, so references by position still hold


@dataclass(frozen=True, slots=True)
class Payload:
    entries: tuple[PayloadEntry, ...]
    shares: Counter[TokenCategory]
    counted: int  # our own count plus reserved room: the size that the collector plans with
    unbound: bool = False
    model: str = ""
    needs_reasoning_field: bool = False  # every assistant message has to have one, even if empty

    @property
    def tokens(self) -> int:
        return self.shares.total()
