"""Providers' rules for a model's reasoning."""

from dataclasses import replace

from ctxgc.engine.heap import Heap, same_fate_and_stub
from ctxgc.engine.stubs import as_collected, as_empty_reasoning, as_masked
from ctxgc.engine.values import Fate, Kind, Message, Placement, Reason, Role, Seal, State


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

    An unfinished turn has to keep its reasoning, so the payload is marked `unbound` instead.
    """
    locked = locked_part_ids(heap)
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


def restore_required_reasoning(heap: Heap) -> Heap:
    """Bring back reasoning, or a stub of it, beside each kept call. Some providers require it."""
    needed: dict[int, Placement] = {}
    for message in heap.messages:
        if not any(part.kind is Kind.TOOL_CALL and part.present for part in message.parts):
            continue
        for part in message.parts:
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
