"""Providers' rules for a model's reasoning."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ctxgc.engine.compaction_blocks import block_to_move
from ctxgc.engine.heap import Heap, same_fate_and_stub
from ctxgc.engine.keep.note_text import has_label
from ctxgc.engine.stubs import as_collected, as_empty_reasoning, as_masked
from ctxgc.engine.values import Fate, Kind, Message, Part, Placement, Reason, Role, Seal, State


def open_signed_turn(heap: Heap) -> Message | None:
    """The newest assistant message, if it is signed and the model has yet to see its results."""
    for message in reversed(heap.messages):
        if message.role is Role.ASSISTANT:
            calls = any(part.kind is Kind.TOOL_CALL for part in message.parts)
            newest = message.id == heap.cursor.assistant
            return message if newest and calls and message.signed else None
    return None


def locked_part_ids(heap: Heap) -> frozenset[int]:
    """The part ids of an unfinished signed turn. The provider rejects any change to them."""
    turn = open_signed_turn(heap)
    return frozenset(part.id for part in turn.parts) if turn else frozenset()


def drop_signed_reasoning(heap: Heap, since: int) -> Heap:
    """Collect the signed reasoning that a change to message `since` has invalidated.

    An unfinished turn has to keep its reasoning, so the payload is marked `unbound` instead. Not so
    behind a gateway, which has the reasoning in a field and can't ask Claude to ignore it.
    """
    locked = {id for id in locked_part_ids(heap) if "key" not in heap.parts[id].fields}
    stale = [
        part.id
        for message, part in heap.walk()
        if message.id >= since and part.seal is Seal.SIGNED and part.live
    ]
    heap = heap.with_fates({id: as_collected(Reason.UNBOUND) for id in stale if id not in locked})
    still_unbound = heap.notes.unbound and any(message.signed for message in heap.messages)
    unbound = still_unbound or any(id in locked for id in stale)
    return heap.with_notes(replace(heap.notes, unbound=unbound))


def first_changed_message(before: Heap, after: Heap) -> int | None:
    """The first message from which the two heaps give different payloads."""
    if block_to_move(before) != block_to_move(after):
        return 0
    changed = [
        message.id
        for message, part in after.walk()
        if not same_fate_and_stub(part.placement, before.parts[part.id].placement)
    ]
    old, new = before.notes, after.notes
    if (old.texts, old.summary) != (new.texts, new.summary) or (
        any(new.texts) and old.anchor != new.anchor
    ):
        changed.append(min(old.anchor or new.anchor, new.anchor) + 1)
    shown = any(m.id == old.horizon and p.present for m, p in before.walk())
    if changed and old.horizon and not shown:
        changed.append(old.horizon + 1)  # the messages around that gap may now be merged
    return min(changed, default=None)


def needs_reasoning_field(heap: Heap) -> bool:
    """Whether assistant messages need `reasoning_content`, as DeepSeek's do while it thinks.

    Only what the last run saw counts, so the answer holds until the next. For other models it takes
    a labelled note, since a payload without one may be the first release's, which stays as it is.
    """
    if "deepseek" in heap.model.name.lower():
        return bool(heap.notes.horizon)
    return has_label(heap.notes) and any(
        "reasoning_content" in message.fields and any(part.present for part in message.parts)
        for message in heap.messages
        if message.id <= heap.notes.horizon
    )


def restore_required_reasoning(heap: Heap) -> Heap:
    """Bring back reasoning, or a stub of it, beside each kept call. Some providers require it."""
    needed: dict[int, Placement] = {}
    for message in heap.messages:
        if not any(part.kind is Kind.TOOL_CALL and part.present for part in message.parts):
            continue
        for part in message.parts:
            if part.kind is Kind.TOOL_CALL and not part.present and has_signature(part.fields):
                needed |= {p.id: _as_companion(p, heap) for p in heap.groups[part.group]}
            if part.kind is not Kind.THOUGHT or part.present:
                continue
            pruned = part.state is State.PRUNED
            if part.seal is Seal.ENCRYPTED and not pruned:
                needed[part.id] = Placement(Fate.LIVE, Reason.COMPANION)
            elif not part.seal and pruned:
                needed[part.id] = as_masked(part, heap.meter, Reason.PRUNED)
            elif not part.seal:
                needed[part.id] = as_empty_reasoning(Reason.COMPANION)
    return heap.with_fates(needed)


def has_signature(call_fields: Mapping[str, Any]) -> bool:
    """Gemini signs only the first of parallel calls, and refuses the others without it."""
    return "thought_signature" in str(call_fields)


def _as_companion(part: Part, heap: Heap) -> Placement:
    """The least of a signed call, or its result, that can be sent. A stub keeps the signature."""
    if part.state is State.PRUNED:
        return as_masked(part, heap.meter, Reason.PRUNED)
    stub = as_masked(part, heap.meter, Reason.COMPANION)
    whole = part.kind is Kind.TOOL_CALL or stub.tokens >= part.tokens
    return Placement(Fate.LIVE, Reason.COMPANION) if whole else stub
