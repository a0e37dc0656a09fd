"""Token counts as bars. Sizes go into SVG attributes, since the pages allow no inline style."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ctxgc.engine.layout.payload import Payload, TokenCategory
from ctxgc.engine.values import Fate
from ctxgc.sessions.log import CLIENT_REASONS
from ctxgc.sessions.payload import PayloadContext
from ctxgc.web.heap_map import Cell

SHARE_LABELS = {
    TokenCategory.SYSTEM: "System text",
    TokenCategory.TOOLS: "Tool declarations",
    TokenCategory.METADATA: "Metadata",
    TokenCategory.NOTE: "Note",
    TokenCategory.SUMMARY: "Summary",
    TokenCategory.LEDGER: "Ledger",
    TokenCategory.PINNED: "Pinned",
    TokenCategory.LIVE: "Live history",
    TokenCategory.STUBS: "Stubs",
    TokenCategory.CALIBRATION: "Calibration",
}
WITHHELD_FATES = (Fate.CLIPPED, Fate.MASKED, Fate.COLLECTED)


@dataclass(frozen=True, slots=True)
class Segment:
    tone: str  # names its colour in tokens.css
    label: str
    tokens: int
    x: float  # x and width are percentages of the bar
    width: float


@dataclass(frozen=True, slots=True)
class Bar:
    segments: tuple[Segment, ...]
    tokens: int
    limit: int

    @property
    def over(self) -> bool:
        return self.tokens > self.limit

    @property
    def spare(self) -> int:
        """Tokens left under the limit, or tokens over it. Never negative."""
        return abs(self.limit - self.tokens)

    @property
    def suggested_limit(self) -> int:
        """A round limit with at least 25% to spare."""
        return math.ceil(self.tokens * 1.25 / 1_000) * 1_000

    @property
    def percent(self) -> int:
        return round(100 * self.tokens / max(1, self.limit))

    @property
    def limit_x(self) -> float:
        return round(100 * self.limit / max(1, self.limit, self.tokens), 2)


def bar(amounts: Iterable[tuple[str, str, int]], limit: int) -> Bar:
    """Stack (tone, label, tokens). Full width is the limit, or their sum if that is larger."""
    amounts = list(amounts)
    total = sum(tokens for _, _, tokens in amounts)
    scale = 100 / max(1, limit, total)
    segments, start = [], 0
    for tone, label, tokens in amounts:
        width = max(0, tokens) * scale
        segments.append(Segment(tone, label, tokens, round(start * scale, 2), round(width, 2)))
        start += max(0, tokens)
    return Bar(tuple(segments), total, limit)


def payload_bar(payload: Payload, limit: int) -> Bar:
    amounts = ((share.value, label, payload.shares[share]) for share, label in SHARE_LABELS.items())
    return bar((amount for amount in amounts if amount[2]), limit)


def history_by_fate(context: PayloadContext, cells: Sequence[Cell]) -> Bar:
    """What the client has dropped or cleared counts under no fate."""
    dropped = {each: sum(c.tokens for c in cells if c.fate == each) for each in CLIENT_REASONS}
    masked = (part for part in context.heap.parts.values() if part.fate is Fate.MASKED)
    cleared = sum(part.tokens for part in masked if part.placement.reason in CLIENT_REASONS)
    theirs = {Fate.MASKED: cleared, Fate.COLLECTED: sum(dropped.values()) - cleared}
    withheld = [
        (f.value, f.title(), context.withheld(f) - theirs.get(f, 0)) for f in WITHHELD_FATES
    ]
    withheld += [(each.value, f"{each.title()} by client", n) for each, n in dropped.items() if n]
    history = context.session.history_tokens
    sent = history - sum(tokens for _, _, tokens in withheld)
    return bar([(Fate.LIVE.value, "Live", sent), *withheld], history)
