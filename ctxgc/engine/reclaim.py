"""One collection: keep the roots, mark, sweep, and write the ledger."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ctxgc.engine.bisection import last_true
from ctxgc.engine.heap import Digest, Heap, Ledger
from ctxgc.engine.layout import measure
from ctxgc.engine.ledger import Names, ledger_room
from ctxgc.engine.mark import Marks
from ctxgc.engine.packing import Room
from ctxgc.engine.reasoning import accompany, drop_signed
from ctxgc.engine.roots import Roots, find_roots
from ctxgc.engine.squeeze import clip_to_fit, give_up_roots
from ctxgc.engine.stubs import collect
from ctxgc.engine.summaries import summary_size
from ctxgc.engine.survey import Survey
from ctxgc.engine.sweep import Sweep
from ctxgc.engine.tokens import MESSAGE_TOKENS
from ctxgc.engine.values import Fate, Part, Placement, Reason, Seal, State

# How far back a run looks, in budgets: for names that the ledger should carry, and for parts that
# the agent has turned to again. It bounds the work of a run, however long the history is.
REACH = 4
# A large budget looks less far: this many tokens, or its own size and a third.
LONGEST_REACH = 128_000
# Of an import larger than this, older tool traffic is collected without being weighed.
LARGEST_BACKLOG = 500_000
# A newest turn that can't stay whole gets this share of the room, so that older work survives it.
CLIPPED_SHARE = 0.5
# The messages that frame the ledger and the summary.
NOTES_FRAME = 40

_REVIVABLE = (Reason.OUTRANKED, Reason.REPEATED, Reason.NO_ROOM)


def reach(heap: Heap, sizes: Iterable[tuple[int, int]]) -> int:
    """The first message whose collected parts a run should be given.

    `sizes` has each message's id and tokens, newest first; it is read no further than needed.
    """
    looks_back = heap.policy.ledger or _revives(heap)
    budget = heap.limits.budget
    tokens = min(REACH * budget, max(LONGEST_REACH, budget * 4 // 3))
    # A tail that once had to shrink comes back when there is room for it.
    tail = budget if heap.policy.keep_last_n_messages else 0
    return _start(heap, sizes, tokens if looks_back else tail)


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
    base = _base(heap, roots)
    return min(limit, base + int(heap.policy.low_water * (limit - base)))


def reclaim(heap: Heap, limit: int, budget: int, *, forced: bool = False) -> Heap:
    """Collects to about the low-water mark under `limit`, and within `budget` whatever it takes.

    A `forced` run never stops above the mark.
    """
    heap = drop_signed(heap, since=0)
    notes_room = ledger_room(heap, limit) + NOTES_FRAME if heap.policy.ledger else 0
    roots, floor = _floor(heap, limit, budget, notes_room)
    weighed = _start(heap, sizes_of(heap), max(REACH * budget, LARGEST_BACKLOG))
    survey = Survey(heap, backlog=range(heap.notes.horizon + 1, weighed))
    names = Names(heap, survey.places) if heap.policy.ledger else None
    if names:
        notes_room = min(notes_room, names.tokens(floor) + NOTES_FRAME)
    # Room is left for the summary to enter without another sweep.
    awaited = max(0, summary_size(heap) - floor.notes.summary.tokens) if heap.policy.enabled else 0
    mark = low_water_mark(floor, roots, limit)
    ceiling = min(limit - awaited, mark if forced else limit) - notes_room
    sweep = Sweep(heap, Marks(heap, survey), _candidates(heap, roots, survey), floor)
    size = measure(floor)
    room = Room(mark - notes_room - size, limit - mark, ceiling - size)
    kept = _filled(heap, floor, sweep, room, min(ceiling, budget))
    if not names:
        return kept
    ledger = names.ledger(kept, min(notes_room, budget - measure(kept)) - NOTES_FRAME)
    return kept.noting(replace(kept.notes, ledger=ledger))


def _base(heap: Heap, roots: Roots) -> int:
    return heap.tool_tokens + sum(heap.parts[id].sent_tokens for id in roots.fixed | roots.task)


def _floor(heap: Heap, limit: int, budget: int, notes_room: int) -> tuple[Roots, Heap]:
    """The roots that there is room for, and the heap with nothing else.

    A tail that reaches past the mark would have the cache rewritten every few turns, so where the
    sweep answers triggers it competes for room like the rest. Under summaries and expiry, as many
    of the last messages stay as fit the budget.
    """
    roots = find_roots(heap)
    floor = _only(heap, roots.all)
    if measure(floor) + notes_room <= low_water_mark(floor, roots, budget):
        return roots, floor
    if heap.policy.replaces or heap.policy.expire:

        def fits(count: int) -> bool:
            return measure(_only(heap, find_roots(heap, count).all)) <= budget

        count = last_true(0, min(heap.policy.keep_last_n_messages, heap.cursor.message), fits)
        if (roots := find_roots(heap, count)).tail:
            return roots, _only(heap, roots.all)
    roots = replace(roots, tail=frozenset())
    return roots, _fit_roots(_only(heap, roots.all), roots, budget, notes_room)


def _filled(heap: Heap, floor: Heap, sweep: Sweep, room: Room, most: int) -> Heap:
    """The floor, and what the sweep adds to it without passing `most` tokens."""
    settled = {id: part.placement for id, part in floor.parts.items()}
    for _ in range(3):
        kept = accompany(heap.placing(settled | sweep.within(room))).noting(floor.notes)
        if (excess := measure(kept) - most) <= 0:
            return kept
        room = replace(room, most=room.most - 2 * excess - 10)
    return accompany(heap.placing(settled)).noting(floor.notes)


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
    base = _base(heap, roots)
    room = low_water_mark(heap, roots, budget) - notes_room - base
    clipped = clip_to_fit(heap, roots.newest, base + int(CLIPPED_SHARE * room))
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


def _candidates(heap: Heap, roots: Roots, survey: Survey) -> set[int]:
    """The parts that the sweep decides on. A group is taken whole or not at all."""
    revives = _revives(heap)

    def open_to(part: Part) -> bool:
        if part.id not in survey.places or part.id in every_root or part.seal is Seal.SIGNED:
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
