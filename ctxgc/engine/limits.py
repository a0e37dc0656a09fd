"""From a model's window to a session's budget."""

import re
from dataclasses import dataclass

from ctxgc.engine.plain_text import shorten
from ctxgc.engine.policy import MAX_TOKEN_SETTING, Policy
from ctxgc.engine.tokens import TokenMeter
from ctxgc.errors import BadInput

ASSUMED_WINDOW = 128_000
_BUDGET = re.compile(r"(\d{1,3}(?:,\d{3}){1,2}|\d{1,9})(k?)", re.IGNORECASE | re.ASCII)
MAX_DEFAULT_RESERVE = 8_192


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """What is known of a session's model."""

    name: str = ""
    window: int | None = None
    meter: TokenMeter = TokenMeter()  # noqa: RUF009 - immutable
    exact: bool = False
    reply_tokens: int = 0  # the longest reply that the agent asks for, if it said
    ceiling: int = 0  # the largest size known to be accepted, after an overflow; else 0
    input_only: bool = False  # the reply has room of its own, outside `window`


@dataclass(frozen=True, slots=True)
class Limits:
    """Limits in the provider's tokens. `counted` converts such a figure to our own count."""

    window: int
    budget: int
    fraction_tokens: int = 0
    window_assumed: bool = False
    calibration: float = 1.0  # tokens that the provider reports for each one that we count

    def counted(self, tokens: int) -> int:
        return int(tokens / self.calibration)


def validate_budget(budget: int) -> int:
    if not 1 <= budget <= MAX_TOKEN_SETTING:
        raise BadInput(
            f"must be between 1 and {MAX_TOKEN_SETTING:,} tokens, not {budget}", "budget"
        )
    return budget


def parse_budget(text: str) -> int:
    """Parse a budget written as 16000, 16,000 or 16k."""
    if not (match := _BUDGET.fullmatch(text)):
        raise BadInput(f"{shorten(text, 20)!r} is not a budget; write 16000 or 16k")
    return int(match[1].replace(",", "")) * (1000 if match[2] else 1)


def limits_for(
    model: ModelInfo, policy: Policy, budget: int | None = None, calibration: float = 1.0
) -> Limits:
    known = policy.window or model.window
    window = known or ASSUMED_WINDOW
    # Agents often ask for the model's maximum reply, which could use up an assumed window.
    asked = model.reply_tokens if known else min(model.reply_tokens, window // 4)
    reserve = policy.reply_reserve
    if not reserve and (policy.window or not model.input_only):
        reserve = asked or min(MAX_DEFAULT_RESERVE, window // 5)
    fraction_tokens = int(window * policy.trigger_fraction)
    if budget and not known and budget > ASSUMED_WINDOW * Policy().trigger_fraction:
        # A guess about the window must not overrule the budget that someone set.
        window, fraction_tokens = max(window, budget + reserve), 0
    return Limits(
        window=window,
        budget=min(
            budget or max(window - reserve, window // 10), model.ceiling or MAX_TOKEN_SETTING
        ),
        fraction_tokens=fraction_tokens,
        window_assumed=not known,
        calibration=calibration,
    )
