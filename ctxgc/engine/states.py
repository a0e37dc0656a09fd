"""Making each part's fate agree with its state: pinned, pruned or auto."""

from ctxgc.engine.heap import Heap
from ctxgc.engine.reasoning import locked_part_ids
from ctxgc.engine.stubs import as_collected, as_masked
from ctxgc.engine.values import LIVE, Fate, Part, Placement, Reason, Seal, State


def parts_out_of_state(heap: Heap) -> list[Part]:
    """The parts whose fate contradicts their state."""
    locked = locked_part_ids(heap)
    return [
        part
        for part in heap.parts.values()
        if (part.dropped or part.state is not State.AUTO or part.placement is not LIVE)
        and _fate_contradicts_state(part, locked)
    ]


def apply_states(heap: Heap) -> Heap:
    """Brings back what is pinned or released, and takes out what is pruned."""
    locked = locked_part_ids(heap)
    stubbed = {heap.parts[id].group for id in locked} | _required_last_group(heap)
    placements: dict[int, Placement] = {}
    for part in heap.parts.values():
        if part.state is not State.PRUNED:
            if _fate_contradicts_state(part, locked):
                reason = Reason.PINNED if part.state is State.PINNED else Reason.RELEASED
                placements[part.id] = Placement(Fate.LIVE, reason)
            elif part.placement.reason is Reason.PRUNED:
                placements[part.id] = as_collected(Reason.UNBOUND)
        elif part.id not in locked and part.group in stubbed:
            placements[part.id] = as_masked(part, heap.meter, Reason.PRUNED)
        elif part.id not in locked:
            placements[part.id] = as_collected(Reason.PRUNED)
    return heap.with_fates(placements)


def _fate_contradicts_state(part: Part, locked: frozenset[int]) -> bool:
    if part.dropped is Reason.REPLACED or (part.dropped and part.state is not State.PINNED):
        return part.present and part.placement.reason is not Reason.COMPANION
    if part.state is State.PRUNED:
        return part.id not in locked and part.fate in (Fate.LIVE, Fate.CLIPPED)
    if part.live or part.seal is Seal.SIGNED:
        return False  # signed reasoning never returns: what it followed has changed since
    return part.state is State.PINNED or part.placement.reason is Reason.PRUNED


def _required_last_group(heap: Heap) -> set[int]:
    """The pruned group to keep as a stub, or the last reply would be taken for a prefill."""
    replies = [
        part
        for message, part in heap.walk()
        if message.id > heap.cursor.assistant and not message.role.is_system and part.can_be_stubbed
    ]
    if heap.cursor.assistant and replies and all(p.state is State.PRUNED for p in replies):
        return {replies[-1].group}
    return set()
