"""The heap for a client that asks again from an earlier message, to retry or to regenerate."""

from collections.abc import Mapping
from dataclasses import replace

from ctxgc.engine.heap import Cursor, Heap, RunNotes, SummaryText
from ctxgc.engine.plan import make_plan
from ctxgc.engine.values import LIVE, Message, Part, Role


def rewind_heap(heap: Heap, last: int) -> Heap:
    """Drop the messages after `last`. Fates are kept, so no run may have seen those."""
    return _with_messages(heap, tuple(message for message in heap.messages if message.id <= last))


def collect_from_scratch(
    heap: Heap, history: tuple[Message, ...], texts: Mapping[int, str]
) -> Heap:
    """Collect `history` from scratch, keeping its states but no earlier fate, note or summary."""

    def restored(part: Part) -> Part:
        if part.id in texts:
            part = replace(part, text=texts[part.id])
            part = replace(part, tokens=heap.meter.count_part(part))
        return replace(part, placement=LIVE)

    whole = tuple(replace(m, parts=tuple(map(restored, m.parts))) for m in history)
    notes = RunNotes(pruned=heap.notes.pruned)
    fresh = replace(_with_messages(heap, whole), notes=notes, ready=SummaryText())
    return make_plan(fresh, changed_from=0).heap


def _with_messages(heap: Heap, messages: tuple[Message, ...]) -> Heap:
    last = messages[-1]
    cursor = Cursor(
        message=last.id,
        part=last.parts[-1].id,
        turn=last.turn,
        assistant=max((m.id for m in messages if m.role is Role.ASSISTANT), default=0),
        task_end=min(heap.cursor.task_end, last.id),
    )
    return replace(heap, messages=messages, cursor=cursor)
