"""One collection: keep what the rules keep, rank the rest, and write the note on what leaves."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ctxgc.engine.heap import Heap, Ledger, Tier
from ctxgc.engine.keep.fit_roots import cap_task, fit_roots
from ctxgc.engine.keep.ledger import Names, ledger_room
from ctxgc.engine.keep.note import NoteWriter
from ctxgc.engine.keep.roots import Roots, conversation_of, find_roots
from ctxgc.engine.keep.rules import says_unchanged
from ctxgc.engine.keep.stale import mark_stale_reads
from ctxgc.engine.layout import measure
from ctxgc.engine.rank.mark import Marks
from ctxgc.engine.rank.survey import Survey
from ctxgc.engine.rank.sweep import Sweep
from ctxgc.engine.reasoning import accompany, drop_signed
from ctxgc.engine.stubs import collect
from ctxgc.engine.summaries import anchored, summary_size
from ctxgc.engine.tokens import MESSAGE_TOKENS
from ctxgc.engine.values import Fate, Kind, Part, Placement, Reason, Role, Seal, State

# How far back a run looks, in budgets: for names that the ledger should carry, and for parts that
# the agent has turned to again. It bounds the work of a run, however long the history is.
REACH = 4
# A large budget looks less far: this many tokens, or its own size and a third.
LONGEST_REACH = 128_000
# Of an import larger than this, older tool traffic is collected without being ranked.
LARGEST_BACKLOG = 500_000
# The messages that frame the note.
NOTE_FRAME = 45
# Findings leave at least this share of the room to the working set.
WORKING_SHARE = 0.3

_FINAL = (Reason.PRUNED, Reason.EXPIRED, Reason.SUMMARIZED, Reason.UNBOUND, Reason.LARGE_OPENING)


def reach(heap: Heap, sizes: Iterable[tuple[int, int]]) -> int:
    """The first message whose collected parts a run should be given.

    `sizes` has each message's id and tokens, newest first; it is read no further than needed.
    """
    budget = heap.limits.budget
    if heap.policy.traces and heap.notes.note.lines is None:
        return _start(heap, sizes, max(REACH * budget, LARGEST_BACKLOG))  # for its first note
    if heap.policy.traces or heap.policy.ledger:
        return _start(heap, sizes, min(REACH * budget, max(LONGEST_REACH, budget * 4 // 3)))
    # The request, and a tail that once had to shrink, come back when there is room for them.
    return _start(heap, sizes, budget)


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
    staying = roots.fixed | roots.request | roots.task
    base = heap.tool_tokens + sum(heap.parts[id].sent_tokens for id in staying)
    return min(limit, base + int(heap.policy.low_water * (limit - base)))


def reclaim(heap: Heap, limit: int, budget: int, *, forced: bool = False) -> Heap:
    """Collects to about the low-water mark under `limit`, and within `budget` whatever it takes.

    A `forced` run never stops above the mark.
    """
    heap = drop_signed(heap, since=0)
    writer = NoteWriter(heap, limit)
    roots, floor = _floor(heap, budget, writer)
    ranked = _start(heap, sizes_of(heap), max(REACH * budget, LARGEST_BACKLOG))
    survey = Survey(heap, conversation_of(heap).voice, range(heap.notes.horizon + 1, ranked))
    names = Names(heap, survey.places) if heap.policy.ledger else None
    sweep = Sweep(heap, Marks(heap, survey), _candidates(heap, roots, survey), floor)

    # Room is left for the summary to enter without another sweep.
    awaited = max(0, summary_size(heap) - floor.notes.summary.tokens) if heap.policy.enabled else 0
    mark, size = low_water_mark(floor, roots, limit), measure(floor)
    target = min(mark, limit - awaited)
    spare = target - size - int(WORKING_SHARE * writer.room) - ledger_room(heap)
    reserved = writer.write(floor, budget - size - NOTE_FRAME, spare).tokens + ledger_room(heap)
    most = target - reserved - NOTE_FRAME * bool(reserved)
    for _ in range(2):  # what stays in place needs no line in the note, which leaves room for more
        kept = _filled(heap, floor, sweep, writer, roots, min(most, budget))
        noted = with_note(kept, writer, names, budget, spare)
        slack = target - measure(noted)
        if not writer.room // 25 <= slack <= reserved + NOTE_FRAME:
            break
        most += slack * 3 // 4
    return _explained(heap, noted)


def with_note(
    heap: Heap, writer: NoteWriter, names: Names | None, budget: int, spare: int | None = None
) -> Heap:
    """The heap with the note and the ledger for its fates, as far as they fit."""
    heap = anchored(_without_note(heap))
    left = budget - measure(heap) - NOTE_FRAME
    note = writer.write(heap, left, spare)
    heap = heap.noting(replace(heap.notes, note=note))
    room = min(ledger_room(heap), left - (note.tokens or writer.label_tokens))
    return heap.noting(replace(heap.notes, ledger=names.ledger(heap, room))) if names else heap


def _floor(heap: Heap, budget: int, writer: NoteWriter) -> tuple[Roots, Heap]:
    """The roots that there is room for, and the heap with nothing else.

    A tail that reaches past the mark would have the cache rewritten every few turns, so where the
    sweep answers triggers it competes for room like the rest. Under summaries and expiry, as many
    of the last messages stay as fit the budget.
    """
    roots = find_roots(heap)
    floor = cap_task(_only(heap, roots.all), roots)
    note = writer.write(floor, budget, 0)
    wanted = note.tokens + NOTE_FRAME * bool(note.text)
    if measure(floor) + wanted + ledger_room(heap) <= low_water_mark(floor, roots, budget):
        return roots, floor
    if not heap.policy.traces:

        def fits(count: int) -> bool:
            return measure(_only(heap, find_roots(heap, count).all)) <= budget

        most = min(heap.policy.keep_last_n_messages, heap.cursor.message)
        count = most - bisect_left(range(most, 0, -1), True, key=fits)
        if (roots := find_roots(heap, count)).tail:
            return roots, _only(heap, roots.all)
    roots = replace(roots, tail=frozenset())
    floor = cap_task(_only(heap, roots.all), roots)
    note = writer.write(floor, budget, 0)
    wanted = note.tokens + NOTE_FRAME * bool(note.text)
    needed = writer.tokens_up_to(Tier.PERSON, note)
    return roots, fit_roots(floor, roots, budget, wanted, needed + NOTE_FRAME * bool(needed))


def _filled(
    heap: Heap, floor: Heap, sweep: Sweep, writer: NoteWriter, roots: Roots, most: int
) -> Heap:
    """The floor, and what the sweep adds to it without passing `most` tokens."""
    settled = {id: part.placement for id, part in floor.parts.items()}
    room = most - measure(floor)
    for _ in range(4):
        if room <= 0:
            break
        kept = accompany(heap.placing(settled | sweep.within(room))).noting(floor.notes)
        kept = mark_stale_reads(kept, writer.lines, roots.all)
        if (excess := measure(kept) - most) <= 0:
            return kept
        room -= excess * 3 // 2 + 10
    return floor


def _only(heap: Heap, ids: frozenset[int]) -> Heap:
    """The heap with these parts whole and, pruned stubs aside, nothing else."""
    placements = {
        part.id: Placement(Fate.LIVE, Reason.ROOT) if part.id in ids else collect(Reason.OUTRANKED)
        for part in heap.parts.values()
        if part.state is not State.PRUNED
    }
    return _without_note(accompany(heap.placing(placements)))


def _without_note(heap: Heap) -> Heap:
    return heap.noting(replace(heap.notes, note=heap.notes.note.hidden(), ledger=Ledger()))


def _explained(before: Heap, after: Heap) -> Heap:
    """A part that this run has moved to the note says so."""
    lines = [line for line in after.notes.note.lines or () if line.shown and line.text]
    placements = {id: part.placement for id, part in after.parts.items()}
    for line in lines:
        for id in (id for id in line.sources if id in placements):
            if placements[id] == collect(Reason.OUTRANKED):
                placements[id] = collect(Reason.LISTED if line.tier is Tier.DONE else Reason.QUOTED)
    return before.placing(placements).noting(after.notes)


def _candidates(heap: Heap, roots: Roots, survey: Survey) -> set[int]:
    """The parts that the sweep decides on. A group is taken whole, and so is the model's text."""

    def open_to(part: Part) -> bool:
        if part.id not in survey.places or part.id in every_root or part.seal is Seal.SIGNED:
            return False
        if says_unchanged(part):  # which is of no use without the read that it refers to
            return False
        return part.present or (heap.policy.traces and part.placement.reason not in _FINAL)

    every_root = roots.all
    found = {
        part.id
        for group, parts in heap.groups.items()
        if group in heap.parts and all(map(open_to, parts))
        for part in parts
    }
    for message in (each for each in heap.messages if each.role is Role.ASSISTANT):
        texts = {p.id for p in message.parts if p.kind is Kind.TEXT and p.state is State.AUTO}
        if not texts <= found:
            found -= texts
    return found
