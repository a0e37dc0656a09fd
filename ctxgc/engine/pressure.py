"""Whether a payload's size calls for a collection, and whether one could help."""

import math
from enum import StrEnum

from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.fit_roots import min_payload_tokens
from ctxgc.engine.keep.roots import essential_roots, find_roots
from ctxgc.engine.reasoning import open_signed_turn
from ctxgc.engine.triggers import (
    MIN_GAIN,
    Trigger,
    counted_budget,
    message_trigger_fires,
    soft_trigger,
    token_triggers,
)

# What a suggested budget has for the conversation, at least.
MIN_WORKING_ROOM = 4_000


class Health(StrEnum):
    OK = "ok"
    ABOVE_TRIGGER = "above_trigger"
    OVER_BUDGET = "over_budget"
    CANNOT_FIT = "cannot_fit"
    GAVE_WAY = "gave_way"

    @property
    def advice(self) -> str:
        return _ADVICE[self]


_ADVICE = {
    Health.OK: "",
    Health.ABOVE_TRIGGER: "This session cannot fit under its trigger: system text, tools and pins"
    " alone are above it. Release some pins or raise the trigger.",
    Health.OVER_BUDGET: "The payload is over budget because a run was undone, and the next write"
    " will collect again. Pin what should stay, or raise the budget.",
    Health.CANNOT_FIT: "This session cannot fit: system text, tools and pins leave no room in the"
    " budget. They are all kept. Release some pins or raise the budget.",
    Health.GAVE_WAY: "The payload lacks some of the request, the person's instructions, the plan or"
    " a pin. The newest run in the log says which. Raise the budget, or pin what must stay.",
}


def hard_limit(heap: Heap, tokens: int) -> int:
    """The budget or, if even the smallest payload exceeds it, that size plus room to work.

    Without that room a session that cannot fit would be collected again at every turn.
    """
    budget = counted_budget(heap)
    if tokens <= budget or (minimum := _min_tokens(heap)) <= budget:
        return budget
    return minimum + max(budget // 2, 1_000)


def size_trigger(heap: Heap, tokens: int) -> Trigger | None:
    """The size trigger that calls for a collection now. Every automatic one is decided here."""
    trigger = None if heap.policy.replaces_with_summary else soft_trigger(heap, tokens)
    if tokens > hard_limit(heap, tokens):
        return Trigger.BUDGET
    # A run in mid-turn would invalidate signed reasoning, so wait while there is room.
    if trigger is None or open_signed_turn(heap):
        return None
    roots = find_roots(heap)
    kept = roots.all - roots.superseded
    collectable = sum(part.sent_tokens for part in heap.parts.values() if part.id not in kept)
    if collectable >= MIN_GAIN * tokens:
        return trigger
    return Trigger.MESSAGES if collectable and message_trigger_fires(heap) else None


def session_health(heap: Heap, tokens: int) -> Health:
    if tokens > counted_budget(heap):
        return Health.CANNOT_FIT if _min_tokens(heap) > counted_budget(heap) else Health.OVER_BUDGET
    if heap.notes.gave_way:
        return Health.GAVE_WAY
    trigger = min(token_triggers(heap).values(), default=tokens)
    return Health.ABOVE_TRIGGER if tokens > trigger and _min_tokens(heap) > trigger else Health.OK


def health_advice(heap: Heap, health: Health) -> str:
    """As `Health.advice`, with a budget that would do if the session cannot fit."""
    if health is not Health.CANNOT_FIT:
        return health.advice
    needed = math.ceil(_min_tokens(heap) * heap.limits.calibration)
    enough = math.ceil((needed + max(needed // 2, MIN_WORKING_ROOM)) / 1_000) * 1_000
    figures = f"{health.advice} What has to stay takes about {needed:,} tokens"
    if enough > heap.limits.window:
        return f"{figures}, which calls for a model with a larger window."
    return f"{figures}, so a budget of {enough:,} would leave room to work."


def _min_tokens(heap: Heap) -> int:
    return min_payload_tokens(heap, essential_roots(heap))
