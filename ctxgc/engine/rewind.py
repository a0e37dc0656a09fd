"""Heaps for a request that is not the session's newest: a retry, a regeneration or a side call."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ctxgc.engine.heap import Cursor, Heap, RunNotes, SummaryText
from ctxgc.engine.intake import append_to_heap
from ctxgc.engine.plan import make_plan
from ctxgc.engine.values import LIVE, Kind, Message, Part, Reason, Role


def rewind_heap(heap: Heap, ids: Collection[int]) -> Heap | None:
    """The heap as it is, with only these messages and the trimmed ones that are pinned.

    None if a run has relied on the later messages, or may have put them in the note.
    """
    kept = tuple(m for m in heap.messages if m.id in ids or m.parts[0].dropped)
    rewound = _ending_with(heap, kept) if kept and kept[-1].id == max(ids) else None
    if rewound is None or heap.notes.horizon <= max(ids):
        return rewound
    later = [m for m in heap.messages if m.id > max(ids)]
    newest = (p for m, p in heap.walk() if m.id >= rewound.cursor.assistant)
    only_reply = heap.notes.horizon == heap.cursor.assistant and len(later) == 1
    return rewound if only_reply and all(part.live for part in newest) else None


def collect_from_scratch(
    heap: Heap, history: tuple[Message, ...], texts: Mapping[int, str], more: Sequence[Message]
) -> Heap:
    """Collect `history` and `more`, keeping states but no earlier fate, note or summary."""

    def restored(part: Part) -> Part:
        if part.id in texts:
            part = replace(part, text=texts[part.id])
            part = replace(part, tokens=heap.meter.count_part(part))
        cleared = part.placement.reason is Reason.TRIMMED and not part.dropped
        return replace(part, placement=part.placement if cleared else LIVE, dropped=Reason.NONE)

    whole = tuple(replace(m, parts=tuple(map(restored, m.parts))) for m in history)
    notes = RunNotes(pruned=heap.notes.pruned)
    fresh = replace(_ending_with(heap, whole), notes=notes, ready=SummaryText())
    return make_plan(append_to_heap(fresh, more), changed_from=0).heap


def _ending_with(heap: Heap, messages: tuple[Message, ...]) -> Heap:
    last = messages[-1]
    said = next((m for m in reversed(messages) if not m.only_results), last)
    answered = {p.group for m in messages if m.id > said.id for p in m.parts}
    cursor = Cursor(
        message=last.id,
        part=last.parts[-1].id,
        turn=last.turn,
        assistant=max((m.id for m in messages if m.role is Role.ASSISTANT), default=0),
        task_end=min(heap.cursor.task_end, last.id),
        open_calls=tuple(
            p.id for p in said.parts if p.kind is Kind.TOOL_CALL and p.id not in answered
        ),
    )
    return replace(heap, messages=messages, cursor=cursor)
