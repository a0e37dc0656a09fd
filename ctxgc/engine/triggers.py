"""When the collector has work to do."""

from enum import StrEnum

from ctxgc.engine.heap import Heap

# A run breaks the prompt cache, so a token trigger must free at least this share of the payload.
MIN_GAIN = 0.15


class Trigger(StrEnum):
    BUDGET = "budget"
    FRACTION = "fraction"
    TOKENS = "tokens"
    MESSAGES = "messages"
    EXPIRY = "expiry"
    CHUNK = "chunk"
    IDLE = "idle"
    SUMMARY = "summary"
    STATE = "state"
    REREAD = "reread"  # a tool said "unchanged" about a read that has left the payload
    MANUAL = "manual"
    COLLECTION = "collection"  # starts a summary job after a manual collection


SIZE_TRIGGERS = (Trigger.BUDGET, Trigger.FRACTION, Trigger.TOKENS, Trigger.MESSAGES)


def token_triggers(heap: Heap) -> dict[Trigger, int]:
    """The soft triggers that are on, each with its threshold in counted tokens."""
    thresholds = {
        Trigger.FRACTION: heap.limits.fraction_tokens,
        Trigger.TOKENS: heap.policy.trigger_tokens,
    }
    return {name: heap.limits.counted(tokens) for name, tokens in thresholds.items() if tokens}


def counted_budget(heap: Heap) -> int:
    return heap.limits.counted(heap.limits.budget)


def soft_limit(heap: Heap) -> int:
    """The payload size above which a collection starts: the budget, or a lower trigger."""
    soft = () if heap.policy.replaces_with_summary else token_triggers(heap).values()
    return min([counted_budget(heap), *soft])


def soft_trigger(heap: Heap, tokens: int) -> Trigger | None:
    """The first soft trigger that holds for a payload of this size."""
    for trigger, threshold in token_triggers(heap).items():
        if tokens > threshold:
            return trigger
    return Trigger.MESSAGES if message_trigger_fires(heap) else None


def message_trigger_fires(heap: Heap) -> bool:
    """Whether the message trigger fires.

    It needs no minimum gain: the count restarts afterwards, so it can't fire at every turn.
    """
    return 0 < heap.policy.trigger_messages <= heap.cursor.message - heap.notes.counted_from
