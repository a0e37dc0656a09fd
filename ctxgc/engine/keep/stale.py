"""Marking a file read as out of date when a later change to the file has left the payload."""

from collections import defaultdict
from collections.abc import Container, Iterable

from ctxgc.engine.heap import Heap, Line, Tier
from ctxgc.engine.keep.roots import conversation_of
from ctxgc.engine.keep.shell import Effect
from ctxgc.engine.keep.steps import same_subject
from ctxgc.engine.values import Fate, Kind, Placement, Reason


def mark_stale_reads(heap: Heap, lines: Iterable[Line], roots: Container[int]) -> Heap:
    """`lines` has a line for each change, whether or not the heap still has its call."""
    changes: defaultdict[str, dict[str, int]] = defaultdict(dict)  # the newest, by name and path
    for line in lines:
        call = heap.parts.get(line.parts[-1])
        if line.tier is Tier.DONE and not (call and call.present):
            for subject in line.subjects:
                newest = changes[_basename(subject)]
                newest[subject] = max(line.parts[-1], newest.get(subject, 0))
    placements = {}
    for step in conversation_of(heap).steps if changes else ():
        if step.effect is not Effect.NONE or not step.result:
            continue
        part = heap.parts[step.result[0].id]
        later = [
            (id, _basename(subject))
            for subject in step.subjects
            for changed, id in changes[_basename(subject)].items()
            if id > step.id and same_subject([subject], [changed])
        ]
        readable = part.fate in (Fate.LIVE, Fate.CLIPPED) and part.kind is not Kind.BLOB
        if later and readable and part.can_be_stubbed and part.id not in roots:
            id, name = max(later)
            text = part.text if part.live else part.placement.stub
            stub = f"[Out of date: a later call (part {id}) may have changed {name}.]\n{text}"
            tokens = heap.meter.count_as(part, stub)
            placements[part.id] = Placement(Fate.CLIPPED, Reason.STALE, stub, tokens)
    return heap.with_fates(placements)


def _basename(subject: str) -> str:
    return subject.rpartition("/")[2]
