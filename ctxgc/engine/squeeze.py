"""Making the roots fit when they are too big by themselves."""

from collections.abc import Iterable
from dataclasses import replace

from ctxgc.engine.bisection import last_true
from ctxgc.engine.heap import Digest, Heap, Ledger
from ctxgc.engine.layout import measure
from ctxgc.engine.reasoning import accompany
from ctxgc.engine.roots import Roots
from ctxgc.engine.stubs import SMALLEST_CLIP, clip, collect, mask
from ctxgc.engine.values import Fate, Part, Placement, Reason, State


def clip_to_fit(heap: Heap, ids: Iterable[int], limit: int) -> Heap:
    """Clips the largest of these parts, all to one size: the largest with which the heap fits."""
    parts = [part for id in ids if (part := heap.parts[id]).live and part.divisible]
    allowed = limit - measure(heap) + sum(part.tokens for part in parts)
    cap = last_true(
        SMALLEST_CLIP,
        max(limit, SMALLEST_CLIP),
        lambda c: sum(min(p.tokens, c) for p in parts) <= allowed,
    )
    return heap.placing(
        {p.id: clip(p, heap.meter, Reason.OVERSIZED, cap) for p in parts if p.tokens > cap}
    )


def give_up_roots(heap: Heap, roots: Roots, limit: int) -> Heap:
    """Collects unpinned roots, oldest first, and at the very last masks those that must stay."""
    spare = _spare_groups(heap, roots)

    def without(count: int) -> Heap:
        gone = (part.id for group in spare[:count] for part in heap.groups[group])
        return accompany(heap.placing(dict.fromkeys(gone, collect(Reason.NO_ROOM))))

    too_few = last_true(0, len(spare), lambda count: measure(without(count)) > limit)
    heap = without(too_few + 1)
    return heap if measure(heap) <= limit else bare(heap, roots)


def bare(heap: Heap, roots: Roots) -> Heap:
    """The least that can be sent: what is fixed, and stubs for the first and the last message."""
    spare = set(_spare_groups(heap, roots))
    placements: dict[int, Placement] = {}
    for part in heap.parts.values():
        if part.id in roots.fixed or part.state is State.PRUNED or not part.present:
            continue
        if part.group in spare:
            placements[part.id] = collect(Reason.NO_ROOM)
        elif (stub := mask(part, heap.meter, Reason.NO_ROOM)).tokens < part.sent_tokens:
            placements[part.id] = stub
    notes = heap.notes
    blank = replace(notes, ledger=Ledger(), summary=Digest(version=notes.summary.version))
    return accompany(heap.placing(placements).noting(blank))


def least_tokens(heap: Heap, roots: Roots) -> int:
    """The size of `bare`, without the work of collecting all that is spare."""
    spare = set(_spare_groups(heap, roots))
    held = (m for m in heap.messages if any(p.present and p.group not in spare for p in m.parts))
    return measure(bare(replace(heap, messages=tuple(held), memo=[None]), roots))


def _spare_groups(heap: Heap, roots: Roots) -> list[int]:
    """Every group that may go, oldest first: all but the fixed, the first and the last message."""
    first = next((message for message in heap.messages if message.task), None)
    last = next((m for m in reversed(heap.messages) if _stays(m.parts, m.role.instructs)), None)
    held = {part.group for message in (first, last) if message for part in message.parts}
    held |= {heap.parts[id].group for id in roots.fixed}
    return [
        group
        for group, parts in heap.groups.items()
        if group not in held and any(p.present and p.state is State.AUTO for p in parts)
    ]


def _stays(parts: Iterable[Part], instructs: bool) -> bool:
    return not instructs and any(part.fate is not Fate.COLLECTED for part in parts)
