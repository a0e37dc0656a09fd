"""One collection: keep what the rules keep, rank the rest, and write the note on what leaves."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ctxgc.engine import compaction_blocks
from ctxgc.engine.heap import Heap, Ledger, Tier
from ctxgc.engine.keep.fit_roots import cap_task, fit_roots
from ctxgc.engine.keep.ledger import LedgerWriter, ledger_room
from ctxgc.engine.keep.note import NoteWriter
from ctxgc.engine.keep.reminders import collect_superseded
from ctxgc.engine.keep.roots import Roots, conversation_of, find_roots
from ctxgc.engine.keep.rules import says_unchanged
from ctxgc.engine.keep.stale import mark_stale_reads
from ctxgc.engine.layout.build import measure_payload
from ctxgc.engine.rank.scores import PassageScores
from ctxgc.engine.rank.sweep import Sweep
from ctxgc.engine.rank.text_features import TextFeatures
from ctxgc.engine.reasoning import drop_signed_reasoning, restore_required_reasoning
from ctxgc.engine.stubs import as_collected
from ctxgc.engine.summaries import max_summary_tokens, with_note_anchor
from ctxgc.engine.tokens import MESSAGE_TOKENS
from ctxgc.engine.values import Fate, Kind, Part, Placement, Reason, Role, Seal, State

# How far back a run looks, in budgets: for names that the ledger should carry, and for parts that
# the agent has turned to again. It bounds the work of a run, however long the history is.
LOOKBACK_BUDGETS = 4
# For a large budget, the lookback is this many tokens or 4/3 of the budget, if that is more.
MAX_LOOKBACK_TOKENS = 128_000
# In an import of more tokens than this, older calls and results are collected unranked.
MAX_RANKED_TOKENS = 500_000
# Tokens for the filler messages around the note.
FRAME_TOKENS = 45
# Findings in the note leave at least this share of the room for ranked parts.
WORKING_SHARE = 0.3

# A part that was collected for one of these reasons is not ranked again.
_FINAL = (Reason.PRUNED, Reason.EXPIRED, Reason.SUMMARIZED, Reason.UNBOUND, Reason.LARGE_OPENING)


def lookback_start(heap: Heap, sizes: Iterable[tuple[int, int]]) -> int:
    """The id of the oldest message whose collected parts should be loaded for a run.

    `sizes` has each message's id and tokens, newest first; it is read no further than needed.
    """
    budget = heap.limits.budget
    if (
        heap.policy.uses_tracing and heap.notes.note.lines is None
    ):  # the first note covers all it can
        tokens = max(LOOKBACK_BUDGETS * budget, MAX_RANKED_TOKENS)
    elif heap.policy.uses_tracing or heap.policy.ledger:
        tokens = min(LOOKBACK_BUDGETS * budget, max(MAX_LOOKBACK_TOKENS, budget * 4 // 3))
    else:  # the request, and a tail that once had to shrink, come back when there is room
        tokens = budget
    return _first_id(heap, sizes, tokens)


def message_sizes(heap: Heap) -> Iterator[tuple[int, int]]:
    return ((m.id, sum(part.tokens for part in m.parts)) for m in reversed(heap.messages))


def _first_id(heap: Heap, sizes: Iterable[tuple[int, int]], tokens: int) -> int:
    for id, size in sizes:
        if tokens <= 0 and id < heap.cursor.assistant:
            return id + 1
        tokens -= min(size, heap.limits.budget // 2) + MESSAGE_TOKENS
    return 1


def low_water_mark(heap: Heap, roots: Roots, limit: int) -> int:
    """The payload size that a run aims for.

    With `low_water` at 0.7, 2,000 tokens that always stay and a `limit` of 12,000, it is 9,000.
    """
    staying = roots.fixed | roots.request | roots.task
    base = heap.tool_tokens + sum(heap.parts[id].sent_tokens for id in staying)
    return min(limit, base + int(heap.policy.low_water * (limit - base)))


def collect_heap(heap: Heap, limit: int, budget: int, horizon: int) -> Heap:
    """Collect down to about the low-water mark for `limit`, and always to within `budget`.

    `horizon` is the last run's. The heap has this run's already.
    """
    heap = collect_superseded(drop_signed_reasoning(heap, since=0))
    writer = NoteWriter(heap, limit)
    roots, floor = _floor(heap, budget, writer)
    ranked = _first_id(heap, message_sizes(heap), max(LOOKBACK_BUDGETS * budget, MAX_RANKED_TOKENS))
    features = TextFeatures(heap, conversation_of(heap).voice, range(horizon + 1, ranked))
    names = LedgerWriter(heap, features.index_of) if heap.policy.ledger else None
    sweep = Sweep(heap, PassageScores(heap, features), _candidates(heap, roots, features), floor)

    # Leave room for the coming summary, so that adding it needs no second run.
    summary_growth = max(0, max_summary_tokens(heap) - floor.notes.summary.tokens)
    mark, size = low_water_mark(floor, roots, limit), measure_payload(floor)
    target = min(mark, limit - summary_growth if heap.policy.enabled else limit)
    spare = target - size - int(WORKING_SHARE * writer.room) - ledger_room(heap)
    reserved = writer.write(floor, budget - size - FRAME_TOKENS, spare).tokens + ledger_room(heap)
    max_tokens = target - reserved - FRAME_TOKENS * bool(reserved)
    for _ in range(2):  # what stays in place needs no line in the note, which leaves room for more
        kept = _fill(heap, floor, sweep, writer, roots, min(max_tokens, budget))
        noted = with_note(kept, writer, names, budget, spare)
        slack = target - measure_payload(noted)
        if not writer.room // 25 <= slack <= reserved + FRAME_TOKENS:
            break
        max_tokens += slack * 3 // 4
    return _with_note_reasons(heap, noted)


def with_note(
    heap: Heap,
    writer: NoteWriter,
    names: LedgerWriter | None,
    budget: int,
    spare: int | None = None,
) -> Heap:
    """Write the note and the ledger for the heap's fates, as far as they fit in `budget`."""
    heap = with_note_anchor(_without_note(heap))
    left = budget - measure_payload(heap) - FRAME_TOKENS
    note = writer.write(heap, left, spare)
    heap = heap.with_notes(replace(heap.notes, note=note))
    room = min(ledger_room(heap), left - (note.tokens or writer.label_tokens))
    return heap.with_notes(replace(heap.notes, ledger=names.ledger(heap, room))) if names else heap


def _floor(heap: Heap, budget: int, writer: NoteWriter) -> tuple[Roots, Heap]:
    """The roots that fit, and the heap with only those roots (the floor).

    The tail is the last `keep_last_n_messages`. If it reaches past the low-water mark, the cache
    would be rewritten every few turns, so under tracing it is then ranked like the rest. Under
    summaries and expiry, as much of the tail stays as fits the budget.
    """
    roots = find_roots(heap)
    floor = cap_task(_keep_only(heap, roots.all), roots)
    note = writer.write(floor, budget, 0)
    wanted = note.tokens + FRAME_TOKENS * bool(note.text)
    if measure_payload(floor) + wanted + ledger_room(heap) <= low_water_mark(floor, roots, budget):
        return roots, floor
    if not heap.policy.uses_tracing:

        def fits(count: int) -> bool:
            return measure_payload(_keep_only(heap, find_roots(heap, count).all)) <= budget

        max_count = min(heap.policy.keep_last_n_messages, heap.cursor.message)
        count = max_count - bisect_left(range(max_count, 0, -1), True, key=fits)
        if (roots := find_roots(heap, count)).tail:
            return roots, _keep_only(heap, roots.all)
    roots = replace(roots, tail=frozenset())
    floor = cap_task(_keep_only(heap, roots.all), roots)
    note = writer.write(floor, budget, 0)
    wanted = note.tokens + FRAME_TOKENS * bool(note.text)
    needed = writer.tokens_up_to(Tier.PERSON, note)
    return roots, fit_roots(floor, roots, budget, wanted, needed + FRAME_TOKENS * bool(needed))


def _fill(
    heap: Heap, floor: Heap, sweep: Sweep, writer: NoteWriter, roots: Roots, max_tokens: int
) -> Heap:
    """The floor, plus the best-ranked parts that fit in `max_tokens`."""
    settled = {id: part.placement for id, part in floor.parts.items()}
    room = max_tokens - measure_payload(floor)
    for _ in range(4):
        if room <= 0:
            break
        kept = restore_required_reasoning(heap.with_fates(settled | sweep.within(room))).with_notes(
            floor.notes
        )
        kept = mark_stale_reads(kept, writer.lines, roots.all)
        if (excess := measure_payload(kept) - max_tokens) <= 0:
            return kept
        room -= excess * 3 // 2 + 10
    return floor


def _keep_only(heap: Heap, ids: frozenset[int]) -> Heap:
    """Make these parts live and collect all others. Stubs of pruned parts stay."""
    root, other = Placement(Fate.LIVE, Reason.ROOT), as_collected(Reason.OUTRANKED)
    placements = {
        id: root if id in ids else other
        for id, state in heap.states.items()
        if state is not State.PRUNED
    }
    return _without_note(restore_required_reasoning(heap.with_fates(placements)))


def _without_note(heap: Heap) -> Heap:
    return heap.with_notes(replace(heap.notes, note=heap.notes.note.hidden(), ledger=Ledger()))


def _with_note_reasons(before: Heap, after: Heap) -> Heap:
    """Give the reason QUOTED or LISTED to each part that this run has moved to the note."""
    lines = [line for line in after.notes.note.lines or () if line.shown and line.text]
    placements = {id: part.placement for id, part in after.parts.items()}
    for line in lines:
        for id in (id for id in line.sources if id in placements):
            if placements[id] == as_collected(Reason.OUTRANKED):
                placements[id] = as_collected(
                    Reason.LISTED if line.tier is Tier.DONE else Reason.QUOTED
                )
    return before.with_fates(placements).with_notes(after.notes)


def _candidates(heap: Heap, roots: Roots, features: TextFeatures) -> set[int]:
    """The ids of the parts to rank. A group, or a reply's text, is in whole or not at all."""

    def is_candidate(part: Part) -> bool:
        if part.id not in features.index_of or part.id in root_ids or part.seal is Seal.SIGNED:
            return False
        if says_unchanged(part):  # useless without the read that it refers to
            return False
        if compaction_blocks.is_block(part):  # the newest is a root, and stands for the others
            return False
        return part.present or (heap.policy.uses_tracing and part.placement.reason not in _FINAL)

    root_ids = roots.all
    found = {
        part.id
        for group, parts in heap.groups.items()
        if group in heap.parts and all(map(is_candidate, parts))
        for part in parts
    }
    for message in (each for each in heap.messages if each.role is Role.ASSISTANT):
        texts = {p.id for p in message.parts if p.kind is Kind.TEXT and p.state is State.AUTO}
        if not texts <= found:
            found -= texts
    return found
