"""How a payload differs from the history that it was made from."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ctxgc.engine.heap import Heap
from ctxgc.engine.layout.payload import Payload, PayloadEntry, Piece
from ctxgc.engine.values import Fate, Message, Part


@dataclass(frozen=True, slots=True)
class PartRange:
    """Consecutive parts that are all sent whole, or all left out."""

    fate: Fate
    first: int
    last: int

    @property
    def parts(self) -> int:
        return self.last - self.first + 1


@dataclass(frozen=True, slots=True)
class ShortenedPart:
    message: Message
    part: Part


@dataclass(frozen=True, slots=True)
class AddedText:
    entry: PayloadEntry
    piece: Piece


DifferenceItem = PartRange | ShortenedPart | AddedText


def difference(heap: Heap, payload: Payload) -> list[DifferenceItem]:
    """List the differences in history order. Every part is in exactly one item."""
    items: list[DifferenceItem] = []
    for item in _unmerged_items(heap, payload):
        last = items[-1] if items else None
        if isinstance(item, PartRange) and isinstance(last, PartRange) and item.fate is last.fate:
            items[-1] = replace(last, last=item.last)
        else:
            items.append(item)
    return items


def _unmerged_items(heap: Heap, payload: Payload) -> Iterator[DifferenceItem]:
    added, last_id = _added_after(heap, payload), 0
    for message, part in heap.walk():
        if part.present:
            yield from _left_out(last_id, part.id)
            yield from added[last_id]
            yield (
                PartRange(Fate.LIVE, part.id, part.id)
                if part.live
                else ShortenedPart(message, part)
            )
            last_id = part.id
    yield from _left_out(last_id, heap.cursor.part + 1)
    yield from added[last_id]


def _left_out(after: int, before: int) -> list[PartRange]:
    return [PartRange(Fate.COLLECTED, after + 1, before - 1)] if before > after + 1 else []


def _added_after(heap: Heap, payload: Payload) -> defaultdict[int, list[AddedText]]:
    """The text that ctxgc added, by the id of the part before it. Message headers are skipped."""
    added: defaultdict[int, list[AddedText]] = defaultdict(list)
    last_id = 0
    for entry in payload.entries:
        for piece in entry.pieces:
            if piece.part:
                last_id = piece.part.id
            elif not (heap.policy.inband_metadata and piece.text.startswith("[message ")):
                added[last_id].append(AddedText(entry, piece))
    return added
