"""What a request's input costs, with the provider's prompt cache."""

from dataclasses import dataclass

MILLION = 1_000_000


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
