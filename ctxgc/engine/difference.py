"""How a payload differs from the history that it was made from."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ctxgc.engine.heap import Heap
from ctxgc.engine.payload import Entry, Payload, Piece
from ctxgc.engine.values import Fate, Message, Part


@dataclass(frozen=True, slots=True)
class Stretch:
    """Neighbouring parts that are all sent whole, or all left out."""

    fate: Fate
    first: int
    last: int

    @property
    def parts(self) -> int:
        return self.last - self.first + 1


@dataclass(frozen=True, slots=True)
class Shortened:
    message: Message
    part: Part


@dataclass(frozen=True, slots=True)
class Added:
    entry: Entry
    piece: Piece


Step = Stretch | Shortened | Added


def difference(heap: Heap, payload: Payload) -> list[Step]:
    """Every part of the history is in exactly one step, and the steps are in its order."""
    steps: list[Step] = []
    for step in _steps(heap, payload):
        last = steps[-1] if steps else None
        if isinstance(step, Stretch) and isinstance(last, Stretch) and step.fate is last.fate:
            steps[-1] = replace(last, last=step.last)
        else:
            steps.append(step)
    return steps


def _steps(heap: Heap, payload: Payload) -> Iterator[Step]:
    added, reached = _added_after(heap, payload), 0
    for message, part in heap.walk():
        if part.present:
            yield from _left_out(reached, part.id)
            yield from added[reached]
            yield Stretch(Fate.LIVE, part.id, part.id) if part.live else Shortened(message, part)
            reached = part.id
    yield from _left_out(reached, heap.cursor.part + 1)
    yield from added[reached]


def _left_out(after: int, before: int) -> list[Stretch]:
    return [Stretch(Fate.COLLECTED, after + 1, before - 1)] if before > after + 1 else []


def _added_after(heap: Heap, payload: Payload) -> defaultdict[int, list[Added]]:
    """Text of our own, by the part that it follows. Headers are on every message: not news."""
    added: defaultdict[int, list[Added]] = defaultdict(list)
    reached = 0
    for entry in payload.entries:
        for piece in entry.pieces:
            if piece.part:
                reached = piece.part.id
            elif not (heap.policy.inband_metadata and piece.text.startswith("[message ")):
                added[reached].append(Added(entry, piece))
    return added
