"""A model's window, tokenizer and price, from its name. Works offline."""

import re
from dataclasses import replace
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ctxgc.engine.limits import ModelInfo
from ctxgc.engine.prices import ASSUMED_PRICES, Prices, TokenRates
from ctxgc.engine.tokens import TokenMeter

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo as PricedModel

# Name pattern, meter, and whether the meter is exact. Anthropic publishes no tokenizer. cl100k
# counts non-Latin scripts about as high as Claude does, and the scale errs on the high side.
_FAMILIES = (
    (r"gpt-4(?![o.])|gpt-3\.5|gpt-35", TokenMeter("cl100k_base"), True),
    (r"(chat)?gpt-|o\d|codex-", TokenMeter("o200k_base"), True),
    (r"claude(?!-opus-4[-.][7-9]|-[a-z]+-([5-9]|preview))", TokenMeter("cl100k_base", 1.2), False),
    (r"claude", TokenMeter("cl100k_base", 1.6), False),  # from Opus 4.7 on, up to 35% more
    (r"gemini|gemma|deepseek|mistral|codestral|grok", TokenMeter("o200k_base", 1.15), False),
)
# The shortest prefix that a provider caches, which genai-prices does not list.
_MIN_CACHED_TOKENS = (
    (r"claude-(opus-4-[56]|haiku-4)", 4_096),
    (r"claude-(opus-4-7|3.*haiku)", 2_048),
    (r"claude-(?!sonnet-5$)[a-z]+-[5-9]", 512),
    (r"deepseek", 64),
    (r"", 1_024),
)
# Models that genai-prices lacks, each with a listed one that has the same window and prices. See
# platform.claude.com/docs/en/models/opus-5-6/overview, and sonnet-5-6 beside it.
_PRICED_AS = {"claude-opus-5-6": "claude-opus-5-5", "claude-sonnet-5-6": "claude-sonnet-5-5"}
# OpenAI's models with these windows set 128,000 tokens aside for the reply: window, input limit.
_INPUT_LIMITS = {400_000: 272_000, 1_050_000: 922_000}
_SUGGESTED_PROVIDERS = ("anthropic", "openai", "google", "deepseek")
_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
_GATEWAY_AFFIXES = re.compile(r"^ft:|^.*/|^(\w+\.)?anthropic\.|(-v\d+)?[:@].*$")


@lru_cache(maxsize=256)
def find_model(name: str) -> ModelInfo:
    """Gateways' prefixes and suffixes are ignored. An unknown model has no window."""
    bare = _bare_name(name)
    window = _window(bare) if bare else None
    model = ModelInfo(name, window, input_only=is_input_limit(name, window))
    for pattern, meter, exact in _FAMILIES:
        if re.match(pattern, bare):
            return replace(model, meter=meter, exact=exact)
    return model


def preload(name: str) -> None:
    """Loads the prices and the model's tokenizer. In a write, others would wait a second for it."""
    find_model(name).meter.count("")


def is_input_limit(name: str, window: int | None) -> bool:
    """Whether the window that `find_model` gave has had the reply's room taken off already."""
    return window in _INPUT_LIMITS.values() and _bare_name(name).startswith("gpt-")


def _lookup(name: str) -> "PricedModel | None":
    if model := _listed(name):
        return model
    own = re.sub(r"-\d{8}$", "", name.replace(".", "-"))
    model = _listed(_PRICED_AS[own]) if own in _PRICED_AS else None
    return model and replace(model, id=own)


def _listed(name: str) -> "PricedModel | None":
    from genai_prices.data_snapshot import get_snapshot  # takes most of a second to load

    try:
        return get_snapshot().find_provider_model(name, None, None, None)[1]
    except LookupError:
        return None


def _window(name: str) -> int | None:
    window = model.context_window if (model := _lookup(name)) else None
    return _INPUT_LIMITS.get(window, window) if window and name.startswith("gpt-") else window


def list_price(name: str, input_tokens: int, output_tokens: int) -> float | None:
    """A call's cost in US dollars at list price, or None if the model has no price."""
    from genai_prices import Usage, calc_price  # slow to import

    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    try:
        return float(calc_price(usage, _bare_name(name)).total_price)
    except LookupError:
        prices = model_prices(name)
        return None if prices.assumed else prices.call(input_tokens, output_tokens)


def model_prices(name: str) -> Prices:
    """Today's list prices or, for a model that has none, the assumed ones."""
    return _prices(_bare_name(name), datetime.now(UTC).date()) if name.strip() else ASSUMED_PRICES


def suggested_models() -> list[str]:
    """The major providers' chat models, to offer as suggestions. Many more have prices."""
    from genai_prices.data_snapshot import get_snapshot  # slow to import

    models = (m for p in get_snapshot().providers if p.id in _SUGGESTED_PROVIDERS for m in p.models)
    return sorted({*_PRICED_AS, *(m.id for m in models if m.context_window and m.is_match(m.id))})


@lru_cache(maxsize=256)
def _prices(name: str, day: date) -> Prices:
    if (model := _lookup(name)) is None:
        return ASSUMED_PRICES
    listed = model.get_prices(datetime.combine(day, time(12), UTC))
    columns = [getattr(listed, key) for key in _RATES]
    if not columns[0]:
        return ASSUMED_PRICES
    starts = {0, *(tier.start for column in columns for tier in getattr(column, "tiers", ()))}
    tiers = []
    for start in sorted(starts):
        input, output, read, write = (_rate(column, start) for column in columns)
        tiers.append(TokenRates(input or 0.0, output or 0.0, read, write, start))
    min_cached = next(size for pattern, size in _MIN_CACHED_TOKENS if re.match(pattern, model.id))
    return Prices(model.id, tuple(tiers), min_cached)


def _rate(column: Any, above: int) -> float | None:
    """The price for input above `above` tokens. `column` is a price, tiered prices, or None."""
    if not hasattr(column, "tiers"):
        return None if column is None else float(column)
    return float(next((t.price for t in reversed(column.tiers) if t.start <= above), column.base))


def _bare_name(name: str) -> str:
    return _GATEWAY_AFFIXES.sub("", name.strip().lower())
