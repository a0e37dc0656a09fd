"""The heap map: a history as one strip, sized by tokens and coloured by fate."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from django.db.models import Case, F, Max, Min, Q, Sum, When

from ctxgc.engine.heap import Heap
from ctxgc.engine.values import Fate, Part, Reason, State
from ctxgc.models import Session
from ctxgc.sessions.log import CLIENT_REASONS

MAX_BUCKETS = 300
# Above this many parts, cells are estimated from the heap instead of read from the database.
MAX_PARTS_READ = 3_000
WIDTH = 1_000
# In a long history the whole payload may be under a pixel wide, but must still be visible.
MIN_SEGMENT_WIDTH = 1.5
PIN_WIDTH = 8
_TONES: dict[str, Fate | Reason] = {each.value: each for each in CLIENT_REASONS}
_TONES |= {fate.value: fate for fate in Fate}


@dataclass(frozen=True, slots=True)
class Cell:
    """The parts that share a fate in one bucket of consecutive parts."""

    first: int
    last: int
    fate: Fate | Reason  # the reason, if the client dropped them
    tokens: int
    pin: int | None  # its first pinned part


def read_cells(session: Session, heap: Heap) -> list[Cell]:
    """The cells in history order. In a short history each cell is one part."""
    size = max(1, math.ceil(session.part_count / MAX_BUCKETS))
    # The heap can't tell what the client dropped from what was collected.
    exact = session.part_count <= MAX_PARTS_READ or session.dropped_tokens
    cells = _from_database(session, size) if exact else _from_heap(session, heap, size)
    return sorted(cells, key=lambda cell: cell.first)


def _from_database(session: Session, size: int) -> Iterator[Cell]:
    tone = Case(When(reason__in=CLIENT_REASONS, then="reason"), default="fate")
    rows = (
        session.parts.filter(number__lte=session.part_count)
        .values(tone=tone, bucket=(F("number") - 1) / size)
        .annotate(
            first=Min("number"),
            last=Max("number"),
            total=Sum("tokens"),
            pin=Min("number", filter=Q(state=State.PINNED) & ~Q(reason=Reason.REPLACED)),
        )
        .values_list("first", "last", "tone", "total", "pin")
    )
    return (Cell(first, last, _TONES[name], *rest) for first, last, name, *rest in rows)


def _from_heap(session: Session, heap: Heap, size: int) -> Iterator[Cell]:
    """Parts missing from the heap are collected. Their tokens are spread evenly over them."""
    present = {id: part for id, part in heap.parts.items() if part.present}
    grouped: defaultdict[tuple[int, Fate], list[Part]] = defaultdict(list)
    for id in sorted(present):
        grouped[(id - 1) // size, present[id].fate].append(present[id])
    for (_, fate), parts in grouped.items():
        pin = next((part.id for part in parts if part.state is State.PINNED), None)
        yield Cell(parts[0].id, parts[-1].id, fate, sum(part.tokens for part in parts), pin)
    tokens = session.history_tokens - sum(part.tokens for part in present.values())
    left, mixed = session.part_count - len(present), {bucket for bucket, _ in grouped}
    for bucket, start in enumerate(range(1, session.part_count + 1, size)):
        ids: Sequence[int] = range(start, min(start + size, session.part_count + 1))
        if ids := [id for id in ids if id not in present] if bucket in mixed else ids:
            share = tokens * len(ids) // left
            tokens, left = tokens - share, left - len(ids)
            yield Cell(ids[0], ids[-1], Fate.COLLECTED, share, None)


@dataclass(frozen=True, slots=True)
class Pin:
    part: int
    x: float  # in percent


@dataclass(frozen=True, slots=True)
class HeapMap:
    paths: dict[str, str]  # in the order of painting
    pins: list[Pin]
    cells: str  # for heap-map.js: "first,last,end,fate" for each


def draw(cells: Sequence[Cell]) -> HeapMap:
    sums = list(accumulate((max(1, cell.tokens) for cell in cells), initial=0))
    edges = [WIDTH * tokens / max(1, sums[-1]) for tokens in sums]
    placed = list(zip(cells, edges, edges[1:], strict=False))
    paths: dict[str, str] = dict.fromkeys((*CLIENT_REASONS, *reversed(Fate)), "")
    for fate, group in groupby(placed, lambda entry: entry[0].fate):
        segment = list(group)
        start = min(segment[0][1], WIDTH - MIN_SEGMENT_WIDTH)
        end = max(segment[-1][2], start + MIN_SEGMENT_WIDTH)
        paths[fate] += f"M{start:.1f} 0H{end:.1f}V1H{start:.1f}z"
    pins: dict[int, Pin] = {}
    for cell, start, end in placed:
        if cell.pin:
            middle = (start + end) / 2
            pins.setdefault(int(middle // PIN_WIDTH), Pin(cell.pin, round(100 * middle / WIDTH, 2)))
    listed = " ".join(f"{c.first},{c.last},{end:.1f},{c.fate}" for c, _, end in placed)
    return HeapMap({fate: path for fate, path in paths.items() if path}, [*pins.values()], listed)
