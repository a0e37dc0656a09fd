"""Token counts as bars. Sizes go into SVG attributes, since the pages allow no inline style."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ctxgc.engine.payload import Payload, Share
from ctxgc.engine.values import Fate
from ctxgc.queries.payload import Context

SHARES = {
    Share.SYSTEM: "System text",
    Share.TOOLS: "Tool declarations",
    Share.METADATA: "Metadata",
    Share.NOTE: "Note",
    Share.SUMMARY: "Summary",
    Share.LEDGER: "Ledger",
    Share.PINNED: "Pinned",
    Share.LIVE: "Live history",
    Share.STUBS: "Stubs",
    Share.CALIBRATION: "Calibration",
}
WITHHELD = (Fate.CLIPPED, Fate.MASKED, Fate.COLLECTED)


@dataclass(frozen=True, slots=True)
class Segment:
    tone: str  # names its colour in tokens.css
    label: str
    tokens: int
    x: float  # these two in percent of the bar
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
        """What is left of the limit, or how far it is exceeded."""
        return abs(self.limit - self.tokens)

    @property
    def roomy_limit(self) -> int:
        """A round limit that would hold it all, with room to go on."""
        return math.ceil(self.tokens * 1.25 / 1_000) * 1_000

    @property
    def percent(self) -> int:
        return round(100 * self.tokens / max(1, self.limit))

    @property
    def limit_x(self) -> float:
        return round(100 * self.limit / max(1, self.limit, self.tokens), 2)


def bar(amounts: Iterable[tuple[str, str, int]], limit: int) -> Bar:
    """Stacks (tone, label, tokens). The bar is as long as the limit, or as their sum if larger."""
    amounts = list(amounts)
    total = sum(tokens for _, _, tokens in amounts)
    scale = 100 / max(1, limit, total)
    segments, start = [], 0
    for tone, label, tokens in amounts:
        width = max(0, tokens) * scale
        segments.append(Segment(tone, label, tokens, round(start * scale, 2), round(width, 2)))
        start += max(0, tokens)
    return Bar(tuple(segments), total, limit)


def gauge(tokens: int, budget: int) -> Bar:
    return bar([("over" if tokens > budget else "used", "Payload", tokens)], budget)


def breakdown(context: Context) -> Bar:
    return shares(context.payload, context.heap.limits.budget)


def shares(payload: Payload, limit: int) -> Bar:
    amounts = ((share.value, label, payload.shares[share]) for share, label in SHARES.items())
    return bar((amount for amount in amounts if amount[2]), limit)


def history_by_fate(context: Context) -> Bar:
    withheld = [(fate.value, fate.title(), context.withheld(fate)) for fate in WITHHELD]
    history = context.session.history_tokens
    sent = history - sum(tokens for _, _, tokens in withheld)
    return bar([(Fate.LIVE.value, "Live", sent), *withheld], history)
