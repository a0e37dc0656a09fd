"""A model's window, tokenizer and price, from its name. Works offline."""

import re
from functools import lru_cache

from ctxgc.engine.limits import Model
from ctxgc.engine.tokens import Meter

# Pattern, meter, and whether the meter is the model's own. Anthropic publishes no vocabulary:
# cl100k is as dear as Claude's on scripts other than Latin, and the scale errs on the high side.
_FAMILIES = (
    (r"gpt-4(?![o.])|gpt-3\.5|gpt-35", Meter("cl100k_base"), True),
    (r"(chat)?gpt-|o\d|codex-", Meter("o200k_base"), True),
    (r"claude", Meter("cl100k_base", 1.2), False),
    (r"gemini|gemma|deepseek|mistral|codestral|grok", Meter("o200k_base", 1.15), False),
)
_ROUTING = re.compile(r"^ft:|^.*/|^(\w+\.)?anthropic\.|(-v\d+)?[:@].*$")


@lru_cache(maxsize=256)
def find_model(name: str) -> Model:
    """Gateways' prefixes and suffixes are ignored. An unknown model has no window."""
    bare = _bare(name)
    window = _window(bare) if bare else None
    for pattern, meter, exact in _FAMILIES:
        if re.match(pattern, bare):
            return Model(name, window, meter, exact)
    return Model(name, window)


def _window(name: str) -> int | None:
    from genai_prices.data_snapshot import get_snapshot  # takes most of a second to load

    try:
        _, model = get_snapshot().find_provider_model(name, None, None, None)
    except LookupError:
        return None
    # Of these models' 400,000 tokens, 128,000 can only be the reply's.
    return (
        272_000 if (name[:5], model.context_window) == ("gpt-5", 400_000) else model.context_window
    )


def price(name: str, input_tokens: int, output_tokens: int) -> float | None:
    """In US dollars, at the maker's list price; None for a model that has none."""
    from genai_prices import Usage, calc_price  # as above

    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    try:
        return float(calc_price(usage, _bare(name)).total_price)
    except LookupError:
        return None


def _bare(name: str) -> str:
    return _ROUTING.sub("", name.strip().lower())
