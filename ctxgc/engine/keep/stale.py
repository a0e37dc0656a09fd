"""Marking a file read as out of date when a later change to the file has left the payload."""

from collections import Counter
from collections.abc import Container, Iterable

from ctxgc.engine.heap import Heap, Line, Tier
from ctxgc.engine.keep.roots import conversation_of
from ctxgc.engine.keep.shell import Effect
from ctxgc.engine.keep.steps import path_endings
from ctxgc.engine.values import Fate, Kind, Placement, Reason


def mark_stale_reads(heap: Heap, lines: Iterable[Line], roots: Container[int]) -> Heap:
    """`lines` has a line for each change, whether or not the heap still has its call."""
    # The newest change that has left, by its path and by each shorter way of writing that.
    by_path: Counter[str] = Counter()
    by_ending: Counter[str] = Counter()
    for line in lines:
        call = heap.parts.get(id := line.parts[-1])
        if line.tier is Tier.DONE and not (call and call.present):
            for endings in map(path_endings, line.subjects):
                by_path[endings[0]] = max(id, by_path[endings[0]])
                for ending in endings:
                    by_ending[ending] = max(id, by_ending[ending])
    placements = {}
    for step in conversation_of(heap).steps if by_path else ():
        if step.effect is not Effect.NONE or not step.result:
            continue
        part = heap.parts[step.result[0].id]
        changes = (
            (max(by_ending[endings[0]], *(by_path[each] for each in endings)), endings[-1])
            for endings in map(path_endings, step.subjects)
        )
        id, name = max(changes, default=(0, ""))
        readable = part.fate in (Fate.LIVE, Fate.CLIPPED) and part.kind is not Kind.BLOB
        if id > step.id and readable and part.can_be_stubbed and part.id not in roots:
            text = part.text if part.live else part.placement.stub
            stub = f"[Out of date: a later call (part {id}) may have changed {name}.]\n{text}"
            tokens = heap.meter.count_as(part, stub)
            placements[part.id] = Placement(Fate.CLIPPED, Reason.STALE, stub, tokens)
    return heap.with_fates(placements)
