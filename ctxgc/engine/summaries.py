"""When a summary is called for, and how it enters the payload."""

from dataclasses import replace
from enum import Enum

from ctxgc.engine.heap import Heap, SummaryText
from ctxgc.engine.keep.reminders import collect_superseded
from ctxgc.engine.keep.roots import find_roots, shared_room
from ctxgc.engine.reasoning import open_signed_turn, restore_required_reasoning
from ctxgc.engine.stubs import as_collected
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.triggers import (
    MIN_GAIN,
    Trigger,
    counted_budget,
    message_trigger_fires,
    soft_trigger,
    token_triggers,
)
from ctxgc.engine.values import Coverage, Fate, Kind, Part, Placement, Reason, Role, Seal, State

SUMMARY_LABEL = (
    "[Background, not a request: a summary of earlier messages. What it gives as done or"
    " cancelled is not to be done again.]"
)
# Less than this can't be made shorter by a summary with its heading.
MIN_TOKENS_TO_SUMMARIZE = 150


class SummaryMode(Enum):
    SHOW = "show"  # the summary enters, and the parts that it covers keep their fates
    REPLACE = "replace"  # they are collected too


def labelled_summary(text: str, version: int, meter: TokenMeter) -> SummaryText:
    framed = f"{SUMMARY_LABEL}\n\n{text}" if text else ""
    return SummaryText(framed, meter.count(framed), version)


def max_summary_tokens(heap: Heap) -> int:
    budget = counted_budget(heap)
    size = heap.policy.trim_tokens_to_summarize or min(max(budget // 20, 500), 4_000)
    if heap.policy.uses_tracing and not heap.policy.trim_tokens_to_summarize:
        size = min(size, int(heap.policy.findings_share * shared_room(heap)))
    return max(min(size, budget // 4), 50)


def summary_trigger(heap: Heap, tokens: int) -> Trigger | None:
    """The trigger for a new summary, if any, under a policy where summaries replace messages."""
    policy = heap.policy
    if not (policy.enabled and policy.replaces_with_summary):
        return None
    trigger = soft_trigger(heap, tokens)
    if not (trigger or policy.memories):
        return None
    waiting = unsummarized_parts(heap)
    replaceable = sum(part.sent_tokens for _, part in waiting)
    # If pins alone exceed the trigger, it fires at every turn. Summarize only for a real gain.
    if trigger and _worth_summarizing(replaceable, tokens):
        return trigger
    if waiting and message_trigger_fires(heap):
        return Trigger.MESSAGES
    fresh = [(id, part) for id, part in waiting if part.coverage is Coverage.NONE]
    full = 0 < policy.memory_chunk_tokens <= sum(part.tokens for _, part in fresh) or (
        0 < policy.max_messages_between_chunks <= len({id for id, _ in fresh})
    )
    return Trigger.CHUNK if policy.memories and full else None


def worth_compressing(heap: Heap, tokens: int) -> bool:
    """Whether an idle session is close enough to a trigger to be summarized now."""
    count = heap.cursor.message - heap.notes.counted_from
    limit = min([counted_budget(heap), *token_triggers(heap).values()])
    near = 2 * tokens > limit or 0 < heap.policy.trigger_messages < 2 * count
    replaceable = sum(part.sent_tokens for _, part in unsummarized_parts(heap))
    return (near or heap.policy.memories) and _worth_summarizing(replaceable, tokens)


def _worth_summarizing(replaceable: int, tokens: int) -> bool:
    return replaceable >= max(MIN_GAIN * tokens, MIN_TOKENS_TO_SUMMARIZE)


def unsummarized_parts(heap: Heap) -> list[tuple[int, Part]]:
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


def summary_ready_to_apply(heap: Heap) -> bool:
    """Whether a finished summary should enter now. It waits for a signed turn to end."""
    waiting = heap.ready.version != heap.notes.summary.version
    return waiting and heap.policy.replaces_with_summary and not open_signed_turn(heap)


def apply_summary(heap: Heap, summary_mode: SummaryMode | None = None) -> Heap:
    """Put the newest summary into the payload, and restore the parts that it no longer covers."""
    replacing = summary_mode is SummaryMode.REPLACE or heap.policy.replaces_with_summary
    roots = find_roots(heap).all
    placements: dict[int, Placement] = {}
    # A reply's text is never split, so it stays until the summary covers all of it.
    partly_covered: set[int] = set()
    for message in (each for each in heap.messages if each.role is Role.ASSISTANT):
        texts = [p for p in message.parts if p.kind is Kind.TEXT and p.state is State.AUTO]
        if not _all_summarized(texts):
            partly_covered.update(part.id for part in texts)
    for parts in heap.groups.values():
        if any(part.state is not State.AUTO for part in parts):
            continue
        if parts[0].id in partly_covered or not _all_summarized(parts):
            for part in parts:
                if part.placement.reason is Reason.SUMMARIZED and part.seal is not Seal.SIGNED:
                    placements[part.id] = Placement(Fate.LIVE, Reason.UNCOVERED)
        elif replacing and parts[0].id not in roots:
            placements |= {part.id: as_collected(Reason.SUMMARIZED) for part in parts}
    heap = restore_required_reasoning(collect_superseded(heap).with_fates(placements)).with_notes(
        replace(heap.notes, summary=heap.ready)
    )
    # Restored messages count towards the message trigger again.
    restored = (m.id for m, p in heap.walk() if p.id in placements and p.live)
    counted_from = min(restored, default=heap.cursor.message + 1) - 1 if heap.ready.version else 0
    return with_note_anchor(heap.with_notes(replace(heap.notes, counted_from=counted_from)))


def _all_summarized(parts: list[Part]) -> bool:
    return all(part.coverage is Coverage.SUMMARY for part in parts)


def with_note_anchor(heap: Heap) -> Heap:
    """Set where the note, summary and ledger go: normally right after the task.

    If the task is the last message they go before it, so that the payload ends on the request. If
    the newest message did not fit they go last, in its place.
    """
    cursor = heap.cursor
    anchor = cursor.task_end if cursor.task_end < cursor.message else 0
    last = [p for m in heap.messages[-1:] if m.id == cursor.message for p in m.parts]
    if last and not any(part.present for part in last) and last[0].state is State.AUTO:
        anchor = cursor.message
    return heap.with_notes(replace(heap.notes, anchor=anchor))


def reset_message_count(heap: Heap) -> Heap:
    return heap.with_notes(replace(heap.notes, counted_from=heap.cursor.message))
