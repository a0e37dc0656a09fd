"""What a request's input costs, with the provider's prompt cache."""

from dataclasses import dataclass, replace

from ctxgc.engine.layout.payload import Payload, PayloadEntry, TokenCategory
from ctxgc.engine.tokens import MESSAGE_TOKENS, TokenMeter

# Costs that differ by less than this share are the same.
SAME_COST = 0.005
MILLION = 1_000_000
# Anthropic's price for writing to its one-hour cache, as a multiple of the input price.
HOUR_WRITE_FACTOR = 2


@dataclass(frozen=True, slots=True)
class TokenRates:
    """US dollars for a million tokens, in a request whose input is longer than `above`."""

    input: float
    output: float = 0.0
    read: float | None = None  # None: the provider has no cache
    write: float | None = None  # None: it caches at no extra charge
    above: int = 0


@dataclass(frozen=True, slots=True)
class Bill:
    """Input tokens by how they are charged, and their price."""

    read: int = 0
    written: int = 0
    plain: int = 0
    dollars: float = 0.0

    def __add__(self, other: "Bill") -> "Bill":
        return Bill(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


@dataclass(frozen=True, slots=True)
class Prices:
    """One model's prices."""

    model: str
    tiers: tuple[TokenRates, ...]  # sorted by `above`, starting at 0
    min_cached_tokens: int = 0  # a shorter prefix is neither written nor read
    assumed: bool = False

    def rates(self, tokens: int) -> TokenRates:
        """A long request pays its tier's rates on all of its tokens."""
        return next((tier for tier in reversed(self.tiers) if tokens > tier.above), self.tiers[0])

    def with_hour_writes(self, share: float) -> "Prices":
        """These prices, when this share of the cache writes goes to the one-hour cache."""

        def blended(rates: TokenRates) -> TokenRates:
            short = rates.input if rates.write is None else rates.write
            return replace(rates, write=short + share * (HOUR_WRITE_FACTOR * rates.input - short))

        return replace(self, tiers=tuple(map(blended, self.tiers))) if share else self

    def request(self, tokens: int, unchanged: int) -> Bill:
        """Estimate the bill, given that the first `unchanged` tokens match the previous request."""
        rates = self.rates(tokens)
        if rates.read is None or tokens < self.min_cached_tokens:
            return self.reported(tokens, 0, 0)
        read = min(unchanged, tokens) if unchanged >= self.min_cached_tokens else 0
        return self.reported(tokens, read, 0 if rates.write is None else tokens - read)

    def reported(self, tokens: int, read: int, written: int) -> Bill:
        """The bill for known usage. `tokens` includes those read from and written to the cache."""
        rates, plain = self.rates(tokens), max(0, tokens - read - written)
        dollars = (
            plain * rates.input
            + read * (rates.input if rates.read is None else rates.read)
            + written * (rates.input if rates.write is None else rates.write)
        )
        return Bill(read, written, plain, dollars / MILLION)

    def call(self, input_tokens: int, output_tokens: int) -> float:
        """The dollars for an uncached call, such as a summarizer's."""
        rates = self.rates(input_tokens)
        return (input_tokens * rates.input + output_tokens * rates.output) / MILLION


# For a model with no list price. Only the ratios mean anything.
ASSUMED_PRICES = Prices(
    "", (TokenRates(input=1.0, output=5.0, read=0.1, write=1.25),), assumed=True
)
FREE_PRICES = Prices("", (TokenRates(input=0.0),))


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
