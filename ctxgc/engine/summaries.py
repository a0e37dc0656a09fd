"""When a summary is called for, and how it enters the payload."""

from dataclasses import replace
from enum import Enum

from ctxgc.engine.heap import Digest, Heap
from ctxgc.engine.keep.roots import find_roots, room_of
from ctxgc.engine.reasoning import accompany, open_signed_turn
from ctxgc.engine.stubs import collect
from ctxgc.engine.tokens import Meter
from ctxgc.engine.triggers import (
    SMALLEST_GAIN,
    Trigger,
    budget_of,
    enough_messages,
    soft_trigger,
    token_triggers,
)
from ctxgc.engine.values import Coverage, Fate, Kind, Part, Placement, Reason, Role, Seal, State

HEADING = (
    "[Background, not a request: a summary of earlier messages. What it gives as done or"
    " cancelled is not to be done again.]"
)
# Less than this can't be made shorter by a summary with its heading.
SMALLEST_MATERIAL = 150


class Landing(Enum):
    SHOW = "show"  # the summary enters, and the parts that it covers keep their fates
    REPLACE = "replace"  # they are collected too


def digest(text: str, version: int, meter: Meter) -> Digest:
    framed = f"{HEADING}\n\n{text}" if text else ""
    return Digest(framed, meter.count(framed), version)


def summary_size(heap: Heap) -> int:
    budget = budget_of(heap)
    size = heap.policy.trim_tokens_to_summarize or min(max(budget // 20, 500), 4_000)
    if heap.policy.traces and not heap.policy.trim_tokens_to_summarize:
        size = min(size, int(heap.policy.findings_share * room_of(heap)))
    return max(min(size, budget // 4), 50)


def summary_trigger(heap: Heap, tokens: int) -> Trigger | None:
    """What calls for a summary under a policy that answers its triggers with one."""
    policy = heap.policy
    if not (policy.enabled and policy.replaces):
        return None
    trigger = soft_trigger(heap, tokens)
    if not (trigger or policy.memories):
        return None
    waiting = uncovered(heap)
    spare = sum(part.sent_tokens for _, part in waiting)
    # With pins above the trigger it would hold at every turn, and each would pay for a summary.
    if trigger and _pays(spare, tokens):
        return trigger
    if waiting and enough_messages(heap):
        return Trigger.MESSAGES
    fresh = [(id, part) for id, part in waiting if part.coverage is Coverage.NONE]
    full = 0 < policy.memory_chunk_tokens <= sum(part.tokens for _, part in fresh) or (
        0 < policy.max_messages_between_chunks <= len({id for id, _ in fresh})
    )
    return Trigger.CHUNK if policy.memories and full else None


def worth_compressing(heap: Heap, tokens: int) -> bool:
    """For an idle session: whether it is so near a trigger that it had better be done now."""
    most = heap.policy.trigger_messages
    limit = min([budget_of(heap), *token_triggers(heap).values()])
    near = 2 * tokens > limit or 0 < most < 2 * (heap.cursor.message - heap.notes.counted_from)
    spare = sum(part.sent_tokens for _, part in uncovered(heap))
    return (near or heap.policy.memories) and _pays(spare, tokens)


def _pays(spare: int, tokens: int) -> bool:
    return spare >= max(SMALLEST_GAIN * tokens, SMALLEST_MATERIAL)


def uncovered(heap: Heap) -> list[tuple[int, Part]]:
    """The parts in the payload that a summary could replace, each with its message's id."""
    roots = find_roots(heap).all
    return [
        (message.id, part)
        for message, part in heap.walk()
        if part.present
        and part.state is State.AUTO
        and part.coverage is not Coverage.SUMMARY
        and part.id not in roots
    ]


def landing_due(heap: Heap) -> bool:
    """A summary policy lets a new summary in at once, except in the midst of a signed turn."""
    waiting = heap.ready.version != heap.notes.summary.version
    return waiting and heap.policy.replaces and not open_signed_turn(heap)


def land(heap: Heap, landing: Landing | None = None) -> Heap:
    """Puts the newest summary into the payload, and brings back what it does not stand for."""
    replacing = landing is Landing.REPLACE or heap.policy.replaces
    roots = find_roots(heap).all
    placements: dict[int, Placement] = {}
    # The model's text goes whole, so it waits until the summary covers all of it.
    partly = {
        id
        for message in heap.messages
        if message.role is Role.ASSISTANT
        for texts in [[p for p in message.parts if p.kind is Kind.TEXT and p.state is State.AUTO]]
        if any(part.coverage is not Coverage.SUMMARY for part in texts)
        for id in (part.id for part in texts)
    }
    for parts in heap.groups.values():
        if any(part.state is not State.AUTO for part in parts):
            continue
        if parts[0].id in partly or any(part.coverage is not Coverage.SUMMARY for part in parts):
            gone = (
                p
                for p in parts
                if p.placement.reason is Reason.SUMMARIZED and p.seal is not Seal.SIGNED
            )
            placements |= {part.id: Placement(Fate.LIVE, Reason.UNCOVERED) for part in gone}
        elif replacing and parts[0].id not in roots:
            placements |= {part.id: collect(Reason.SUMMARIZED) for part in parts}
    heap = accompany(heap.placing(placements)).noting(replace(heap.notes, summary=heap.ready))
    # The message trigger counts again whatever the summary has stopped standing for.
    back = (m.id for m, p in heap.walk() if p.id in placements and p.live)
    counted_from = min(back, default=heap.cursor.message + 1) - 1 if heap.ready.version else 0
    return anchored(heap.noting(replace(heap.notes, counted_from=counted_from)))


def anchored(heap: Heap) -> Heap:
    """Notes follow the task, unless nothing else does: the model should end on the request.

    They come last where they stand for a newest turn that had no room.
    """
    cursor = heap.cursor
    anchor = cursor.task_end if cursor.task_end < cursor.message else 0
    last = [p for m in heap.messages[-1:] if m.id == cursor.message for p in m.parts]
    if last and not any(part.present for part in last) and last[0].state is State.AUTO:
        anchor = cursor.message
    return heap.noting(replace(heap.notes, anchor=anchor))


def counting_afresh(heap: Heap) -> Heap:
    return heap.noting(replace(heap.notes, counted_from=heap.cursor.message))
