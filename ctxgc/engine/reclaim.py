"""One collection: keep the roots, mark, sweep, and write the ledger."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ctxgc.engine.heap import Digest, Heap, Ledger
from ctxgc.engine.layout import measure
from ctxgc.engine.ledger import ledger_room, write_ledger
from ctxgc.engine.mark import Marks, passages_in
from ctxgc.engine.prose import sent_prose
from ctxgc.engine.reasoning import accompany, drop_signed
from ctxgc.engine.roots import Roots, find_roots
from ctxgc.engine.squeeze import clip_to_fit, give_up_roots
from ctxgc.engine.stubs import collect
from ctxgc.engine.summaries import summary_size
from ctxgc.engine.sweep import sweep
from ctxgc.engine.tokens import MESSAGE_TOKENS
from ctxgc.engine.values import Fate, Part, Placement, Reason, Seal, State

# How far back a run looks, in budgets: for names that the ledger should carry, and for parts that
# the agent has turned to again. It bounds the work of a run, however long the history is.
REACH = 4
# Of an import larger than this, older tool traffic is collected without being weighed.
LARGEST_BACKLOG = 500_000
# The messages that frame the ledger and the summary.
NOTES_FRAME = 40

_REVIVABLE = (Reason.OUTRANKED, Reason.REPEATED, Reason.NO_ROOM)


def reach(heap: Heap, sizes: Iterable[tuple[int, int]]) -> int:
    """The first message whose collected parts a run should be given.

    `sizes` has each message's id and tokens, newest first; it is read no further than needed.
    """
    looks_back = heap.policy.ledger or _revives(heap)
    return _start(heap, sizes, REACH * heap.limits.budget if looks_back else 0)


def sizes_of(heap: Heap) -> Iterator[tuple[int, int]]:
    return ((m.id, sum(part.tokens for part in m.parts)) for m in reversed(heap.messages))


def _start(heap: Heap, sizes: Iterable[tuple[int, int]], tokens: int) -> int:
    for id, size in sizes:
        if tokens <= 0 and id < heap.cursor.assistant:
            return id + 1
        tokens -= min(size, heap.limits.budget // 2) + MESSAGE_TOKENS
    return 1


def low_water_mark(heap: Heap, roots: Roots, limit: int) -> int:
    """The size that a run aims for: part of the way from what never goes to what triggers it."""
    base = heap.tool_tokens + sum(heap.parts[id].sent_tokens for id in roots.fixed | roots.task)
    return min(limit, base + int(heap.policy.low_water * (limit - base)))


def reclaim(heap: Heap, limit: int, budget: int) -> Heap:
    """Collects down to the low-water mark under `limit`, and within `budget` whatever it takes."""
    heap = drop_signed(heap, since=0)
    roots = find_roots(heap)
    notes_room = ledger_room(heap, limit) + NOTES_FRAME if heap.policy.ledger else 0
    floor = _only(heap, roots.all)
    if measure(floor) + notes_room > budget:
        roots = replace(roots, tail=frozenset())
        floor = _fit_roots(_only(heap, roots.all), roots, budget, notes_room)
    weighed = _start(heap, sizes_of(heap), max(REACH * budget, LARGEST_BACKLOG))
    marks = Marks(heap, backlog=range(heap.notes.horizon + 1, weighed))
    for part in floor.parts.values():
        if part.present and part.id in marks.passages:
            marks.take(marks.passages[part.id] if part.live else passages_in(sent_prose(part)))
    size = measure(floor)
    # Room is left for the summary to enter without another sweep.
    awaited = max(0, summary_size(heap) - floor.notes.summary.tokens) if heap.policy.enabled else 0
    room = min(low_water_mark(floor, roots, limit), limit - awaited) - size - notes_room
    settled = {id: part.placement for id, part in floor.parts.items()}
    swept = sweep(heap, marks, _candidates(heap, roots, marks), room)
    kept = accompany(heap.placing(settled | swept)).noting(floor.notes)
    if (filled := measure(kept)) > budget:  # the sweep goes by estimates of the framing
        kept, filled = heap.placing(settled).noting(floor.notes), size
    if not heap.policy.ledger:
        return kept
    ledger = write_ledger(
        kept.noting(replace(kept.notes, ledger=heap.notes.ledger)),
        marks,
        min(notes_room, budget - filled) - NOTES_FRAME,
    )
    return kept.noting(replace(kept.notes, ledger=ledger))


def _only(heap: Heap, ids: frozenset[int]) -> Heap:
    """The heap with these parts whole and, pruned stubs aside, nothing else."""
    placements = {
        part.id: Placement(Fate.LIVE, Reason.ROOT) if part.id in ids else collect(Reason.OUTRANKED)
        for part in heap.parts.values()
        if part.state is not State.PRUNED
    }
    return accompany(heap.placing(placements)).noting(replace(heap.notes, ledger=Ledger()))


def _fit_roots(heap: Heap, roots: Roots, budget: int, notes_room: int) -> Heap:
    """Gives up as little as it can, in the order of the guarantees."""
    if measure(heap) + notes_room <= budget:
        return heap
    # Down to the mark, not just to the budget, or the very next turn would need another run.
    clipped = clip_to_fit(heap, roots.newest, low_water_mark(heap, roots, budget) - notes_room)
    if measure(clipped) + notes_room <= budget:
        return clipped
    for trial in (
        heap,
        heap.noting(replace(heap.notes, summary=Digest(version=heap.notes.summary.version))),
    ):
        clipped = clip_to_fit(trial, roots.newest, budget)
        if measure(clipped) <= budget:
            return clipped
    for limit in (int(budget * heap.policy.low_water), budget):
        clipped = clip_to_fit(trial, roots.newest | roots.task, limit)
        if measure(clipped) <= limit:
            return clipped
    return give_up_roots(clipped, roots, budget)


def _candidates(heap: Heap, roots: Roots, marks: Marks) -> set[int]:
    """The parts that the sweep decides on. A group is taken whole or not at all."""
    revives = _revives(heap)

    def open_to(part: Part) -> bool:
        if part.id not in marks.passages or part.id in every_root or part.seal is Seal.SIGNED:
            return False
        return part.present or (revives and part.placement.reason in _REVIVABLE)

    every_root = roots.all
    return {
        part.id
        for group, parts in heap.groups.items()
        if group in heap.parts and all(map(open_to, parts))
        for part in parts
    }


def _revives(heap: Heap) -> bool:
    return not heap.policy.replaces and not heap.policy.expire
