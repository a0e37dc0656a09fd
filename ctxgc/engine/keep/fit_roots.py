"""Shrinking the roots when they alone exceed the budget. The lowest priority goes first."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ctxgc.engine.heap import Heap, Ledger, Note, SummaryText, Tier
from ctxgc.engine.keep.roots import Roots, shared_room
from ctxgc.engine.layout.build import measure_payload
from ctxgc.engine.reasoning import restore_required_reasoning
from ctxgc.engine.stubs import MIN_CLIP_TOKENS, as_clipped, as_collected, as_masked
from ctxgc.engine.tokens import MESSAGE_TOKENS
from ctxgc.engine.values import Kind, Placement, Reason, Role, State

# Clipped output gets this share of the remaining room, which leaves some for other work.
CLIPPED_SHARE = 0.5
# Once there is a newer request, the opening messages keep at most this share of the room.
MAX_TASK_SHARE = 0.5
# The fewest tokens that can show how the newest call ended.
MIN_TURN_TOKENS = 200


def cap_task(heap: Heap, roots: Roots) -> Heap:
    """Shrink large opening messages, once the person has made a newer request."""
    max_tokens = int(MAX_TASK_SHARE * shared_room(heap))
    size = _tokens(heap, roots.task)
    if not heap.policy.uses_tracing or size <= max_tokens:
        return heap
    return _shrink(
        heap, roots.task, measure_payload(heap) - size + max_tokens, Reason.LARGE_OPENING
    )


def fit_roots(heap: Heap, roots: Roots, budget: int, wanted: int, needed: int) -> Heap:
    """Try smaller and smaller heaps, and return the first that fits.

    The whole note takes `wanted` tokens, of which `needed` are for what the person said.
    """
    fixed = measure_payload(_without(heap, roots.all - roots.fixed, summary=False))
    asked = _tokens(heap, roots.request)
    if fixed + asked + MIN_TURN_TOKENS * bool(roots.newest) > budget:
        max_tokens = int(heap.policy.low_water * (budget - fixed))
        heap = _shrink(
            heap, roots.request, measure_payload(heap) - asked + max_tokens, Reason.OVERSIZED
        )
    for trial, spare in _attempts(heap, roots, budget, wanted, needed):
        if measure_payload(trial) + spare <= budget:
            return trial
    return minimal_heap(heap, roots)


def minimal_heap(heap: Heap, roots: Roots) -> Heap:
    """The smallest valid heap: fixed parts, and stubs for the request and the last message."""
    required = _required_ids(heap, roots)
    placements: dict[int, Placement] = {}
    for message, part in heap.walk():
        if part.id in roots.fixed or part.state is State.PRUNED or not part.present:
            continue
        if part.id not in required or message.role is Role.ASSISTANT:
            placements[part.id] = as_collected(Reason.NO_ROOM)
        elif (stub := as_masked(part, heap.meter, Reason.NO_ROOM)).tokens < part.sent_tokens:
            placements[part.id] = stub
    summary = SummaryText(version=heap.notes.summary.version)
    blank = replace(heap.notes, note=heap.notes.note.hidden(), ledger=Ledger(), summary=summary)
    return restore_required_reasoning(heap.with_fates(placements).with_notes(blank))


def min_payload_tokens(heap: Heap, roots: Roots) -> int:
    """The size of the smallest valid payload, without the work of collecting every other part."""
    required = roots.fixed | _required_ids(heap, roots)
    messages = (
        message
        for message in heap.messages
        if any(p.present and (p.id in required or p.state is State.PRUNED) for p in message.parts)
    )
    notes = replace(heap.notes, note=Note())
    small = replace(heap, messages=tuple(messages), notes=notes, layout_cache=[None])
    return measure_payload(minimal_heap(small, roots))


def _attempts(
    heap: Heap, roots: Roots, budget: int, wanted: int, needed: int
) -> Iterator[tuple[Heap, int]]:
    """Yield ever smaller heaps, each with the tokens that it must leave for the note."""
    yield heap, wanted
    whole = heap
    yield (bare := _without(heap, (), summary=False)), needed
    later = [keep for keep in reversed(roots.others) if keep.tier > Tier.NEWEST]

    def dropping(count: int) -> Heap:
        return _without(bare, (id for keep in later[:count] for id in keep.parts))

    counts = range(len(later))
    fewest = bisect_left(
        counts, True, key=lambda n: measure_payload(dropping(n)) + needed <= budget
    )
    yield (heap := dropping(fewest)), needed
    yield heap, 0

    # The newest turn can't stay whole, so it may as well leave room for the rest.
    said = [(m, p) for m, p in heap.walk() if p.id in roots.newest]
    own = {part.id for message, part in said if message.role is Role.ASSISTANT}
    outputs = roots.newest - own
    for trial, spare in ((whole, wanted), (heap, needed)):
        rest = measure_payload(trial) - _tokens(trial, outputs)
        limit = rest + int(CLIPPED_SHARE * (budget - spare - rest))
        yield clip_to_fit(trial, outputs, limit), spare
    yield clip_to_fit(heap, outputs, budget), 0
    heap = _without(heap, (id for keep in roots.others for id in keep.parts))
    yield clip_to_fit(heap, outputs, budget), 0
    size = _tokens(heap, roots.task)
    excess = measure_payload(heap) - _tokens(heap, outputs) + MIN_TURN_TOKENS - budget
    if size > excess > 0:
        smaller = measure_payload(heap) - excess - (size - excess) // 2
        yield clip_to_fit(_shrink(heap, roots.task, smaller, Reason.OVERSIZED), outputs, budget), 0

    # Drop the model's newest message too, since it is never clipped. The note quotes its results.
    gone = {part.id for id in own for part in heap.groups[heap.parts[id].group]}
    for trial, spare in ((whole, wanted), (heap, 0)):
        trial = _without(trial, gone)
        yield clip_to_fit(trial, outputs - gone, budget - spare), spare
    heap = _without(heap, gone)
    limit = budget - MIN_TURN_TOKENS // 2
    heap = _shrink(heap, (outputs - gone) | roots.task, limit, Reason.OVERSIZED)
    yield heap, 0
    yield (heap := _without(heap, roots.task)), 0
    yield _shrink(heap, roots.request | (outputs - gone), budget, Reason.OVERSIZED), 0


def clip_to_fit(
    heap: Heap, ids: Iterable[int], limit: int, reason: Reason = Reason.OVERSIZED
) -> Heap:
    """Clip these parts to a common maximum size: the largest at which the heap fits `limit`."""
    parts = [part for id in ids if (part := heap.parts[id]).present and part.can_be_stubbed]
    allowed = limit - measure_payload(heap) + sum(part.sent_tokens for part in parts)
    caps = range(max(limit, MIN_CLIP_TOKENS), MIN_CLIP_TOKENS, -1)
    cap = caps.start - bisect_left(
        caps, True, key=lambda c: sum(min(p.sent_tokens, c) for p in parts) <= allowed
    )
    return heap.with_fates(
        {p.id: as_clipped(p, heap.meter, reason, cap) for p in parts if p.sent_tokens > cap}
    )


def _shrink(heap: Heap, ids: Iterable[int], limit: int, reason: Reason) -> Heap:
    """Clip these parts and, if need be, drop their middle messages, oldest first."""
    ids = frozenset(ids)
    if measure_payload(clipped := clip_to_fit(heap, ids, limit, reason)) <= limit:
        return clipped
    messages = [m for m in heap.messages if any(p.id in ids for p in m.parts)]
    asked = [m.id for m in messages if m.role is Role.USER and not m.only_results]
    between = [m for m in messages[1:-1] if m.id not in asked[-1:]]  # the request always stays

    def without(count: int) -> Heap:
        gone = (p.id for message in between[:count] for p in message.parts if p.id in ids)
        return heap.with_fates(dict.fromkeys(gone, as_collected(reason)))

    counts = range(len(between), 0, -1)
    too_few = counts.start - bisect_left(
        counts, True, key=lambda n: measure_payload(without(n)) > limit
    )
    return clip_to_fit(without(too_few + 1), ids, limit, reason)


def _without(heap: Heap, ids: Iterable[int], *, summary: bool = True) -> Heap:
    heap = restore_required_reasoning(
        heap.with_fates(dict.fromkeys(ids, as_collected(Reason.NO_ROOM)))
    )
    blank = SummaryText(version=heap.notes.summary.version)
    return heap if summary else heap.with_notes(replace(heap.notes, summary=blank))


def _tokens(heap: Heap, ids: Iterable[int]) -> int:
    return sum(part.sent_tokens + MESSAGE_TOKENS for id in ids if (part := heap.parts[id]).present)


def _required_ids(heap: Heap, roots: Roots) -> set[int]:
    """The newest message of the request, and the last message unless it needs a call."""
    asked = [m for m in heap.messages if any(part.id in roots.request for part in m.parts)]
    last = [m for m in heap.messages[-1:] if m.role is Role.USER]
    parts = (part for message in (*asked[-1:], *last) for part in message.parts)
    return {part.id for part in parts if part.kind is not Kind.TOOL_RESULT}
