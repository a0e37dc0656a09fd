"""What a live request cost, beside what sending the whole history would have."""

from dataclasses import dataclass

from ctxgc.engine.payload import Payload, PayloadEntry, TokenCategory
from ctxgc.engine.prices import Prices
from ctxgc.engine.tokens import MESSAGE_TOKENS, TokenMeter


@dataclass(frozen=True, slots=True)
class RequestSize:
    """A request's tokens by our count, and how many at its start match the previous request."""

    tokens: int
    unchanged: int


def estimated_costs(prices: Prices, sent: RequestSize, whole: RequestSize) -> tuple[float, float]:
    """The dollars for the payload and for the whole history, assuming a warm prompt cache."""
    return (
        prices.request(sent.tokens, sent.unchanged).dollars,
        prices.request(whole.tokens, whole.unchanged).dollars,
    )


def reported_costs(
    prices: Prices, sent: RequestSize, whole: RequestSize, tokens: int, read: int, written: int
) -> tuple[float, float]:
    """The dollars for the payload and for the whole history, given the provider's reported usage.

    The whole history is given the payload's cache hit rate: an expired or unused cache would have
    missed for it too.
    """
    scale = tokens / max(1, sent.tokens)
    whole_tokens, expected = round(whole.tokens * scale), sent.unchanged * scale
    if expected >= max(1, prices.min_cached_tokens):
        hit_rate = min(1, read / expected)
    else:  # too short to be cached, so a miss tells us nothing
        hit_rate = bool(read or written or prices.rates(tokens).write is None)
    if whole.unchanged:
        whole_read = read + round(hit_rate * max(0, whole.unchanged - sent.unchanged) * scale)
    else:  # the session's first request through us
        whole_read = whole_tokens * read // tokens
    whole_read = min(whole_read, whole_tokens)
    whole_written = (whole_tokens - whole_read) * written // max(1, written, tokens - read)
    return (
        prices.reported(tokens, read, written).dollars,
        prices.reported(whole_tokens, whole_read, whole_written).dollars,
    )


def unchanged_tokens(before: Payload, after: Payload, meter: TokenMeter) -> int | None:
    """The tokens at the payload's start that a run left unchanged. None if it changed none."""
    tokens = before.shares[TokenCategory.TOOLS]
    for index, old in enumerate(before.entries):
        if index == len(after.entries) or _content(old) != _content(after.entries[index]):
            return tokens
        sizes = (p.part.sent_tokens if p.part else meter.count(p.text) for p in old.pieces)
        tokens += MESSAGE_TOKENS + sum(sizes)
    return None


def _content(entry: PayloadEntry) -> list[str]:
    return [entry.role, *(piece.text for piece in entry.pieces)]
