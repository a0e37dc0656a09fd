"""What a live request cost, beside what sending the whole history would have."""

from dataclasses import dataclass

from ctxgc.engine.payload import Entry, Payload, Share
from ctxgc.engine.prices import Prices
from ctxgc.engine.tokens import MESSAGE_TOKENS, Meter


@dataclass(frozen=True, slots=True)
class Size:
    """A request by our count, and how much of its start the request before it had too."""

    tokens: int
    unchanged: int


def estimated(prices: Prices, sent: Size, whole: Size) -> tuple[float, float]:
    """The cost of each, if the provider's cache is in use and has not lapsed."""
    return (
        prices.request(sent.tokens, sent.unchanged).dollars,
        prices.request(whole.tokens, whole.unchanged).dollars,
    )


def reported(
    prices: Prices, sent: Size, whole: Size, tokens: int, read: int, written: int
) -> tuple[float, float]:
    """The cost of each, given the provider's usage for what was sent.

    The whole history gets the luck that the payload had: a cache that had lapsed, or that the
    client does not ask for, would have failed it too.
    """
    scale = tokens / max(1, sent.tokens)
    whole_tokens, expected = round(whole.tokens * scale), sent.unchanged * scale
    if expected >= max(1, prices.smallest_cached):
        warmth = min(1, read / expected)
    else:  # a miss proves nothing here
        warmth = bool(read or written or prices.rates(tokens).write is None)
    if whole.unchanged:
        whole_read = read + round(warmth * max(0, whole.unchanged - sent.unchanged) * scale)
    else:  # the first that we see of it
        whole_read = whole_tokens * read // tokens
    whole_read = min(whole_read, whole_tokens)
    whole_written = (whole_tokens - whole_read) * written // max(1, written, tokens - read)
    return (
        prices.reported(tokens, read, written).dollars,
        prices.reported(whole_tokens, whole_read, whole_written).dollars,
    )


def unchanged_tokens(before: Payload, after: Payload, meter: Meter) -> int | None:
    """How much of the payload's start a run left as it was. None if it left all of it."""
    tokens = before.shares[Share.TOOLS]
    for place, old in enumerate(before.entries):
        if place == len(after.entries) or _content(old) != _content(after.entries[place]):
            return tokens
        tokens += MESSAGE_TOKENS + sum(
            piece.part.sent_tokens if piece.part else meter.count(piece.text)
            for piece in old.pieces
        )
    return None


def _content(entry: Entry) -> list[str]:
    return [entry.role, *(piece.text for piece in entry.pieces)]
