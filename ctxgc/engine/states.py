"""Bringing fates into line with states."""

from ctxgc.engine.heap import Heap
from ctxgc.engine.reasoning import untouchable
from ctxgc.engine.stubs import collect, mask
from ctxgc.engine.values import Fate, Part, Placement, Reason, Seal, State


def unsettled(heap: Heap) -> list[Part]:
    """The parts whose fate contradicts their state."""
    kept = untouchable(heap)
    return [part for part in heap.parts.values() if _contradicts(part, kept)]


def settle(heap: Heap) -> Heap:
    """Brings back what is pinned or released, and takes out what is pruned."""
    kept = untouchable(heap)
    stubbed = {heap.parts[id].group for id in kept} | _needed_to_end_on(heap)
    placements: dict[int, Placement] = {}
    for part in heap.parts.values():
        if part.state is not State.PRUNED:
            if _contradicts(part, kept):
                reason = Reason.PINNED if part.state is State.PINNED else Reason.RELEASED
                placements[part.id] = Placement(Fate.LIVE, reason)
            elif part.placement.reason is Reason.PRUNED:
                placements[part.id] = collect(Reason.UNBOUND)
        elif part.id not in kept:
            placements[part.id] = (
                mask(part, heap.meter, Reason.PRUNED)
                if part.group in stubbed
                else collect(Reason.PRUNED)
            )
    return heap.placing(placements)


def _contradicts(part: Part, kept: frozenset[int]) -> bool:
    if part.state is State.PRUNED:
        return part.id not in kept and part.fate in (Fate.LIVE, Fate.CLIPPED)
    if part.live or part.seal is Seal.SIGNED:
        return False  # signed reasoning never returns: what it followed has changed since
    return part.state is State.PINNED or part.placement.reason is Reason.PRUNED


def _needed_to_end_on(heap: Heap) -> set[int]:
    """A payload that ended on the assistant's own message would be taken for a prefill."""
    replies = [
        part
        for message, part in heap.walk()
        if message.id > heap.cursor.assistant and not message.role.instructs and part.divisible
    ]
    if heap.cursor.assistant and replies and all(p.state is State.PRUNED for p in replies):
        return {replies[-1].group}
    return set()
