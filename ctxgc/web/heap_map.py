"""The heap map: a history as one strip, sized by tokens and coloured by fate."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from ctxgc.engine.values import Fate
from ctxgc.queries.heap_map import Cell

WIDTH = 1_000
# In a long history the whole payload may be under a pixel wide, but must still be visible.
MIN_SEGMENT_WIDTH = 1.5
PIN_WIDTH = 8


@dataclass(frozen=True, slots=True)
class Pin:
    part: int
    x: float  # in percent


@dataclass(frozen=True, slots=True)
class HeapMap:
    paths: dict[Fate, str]  # in the order of painting
    pins: list[Pin]
    cells: str  # for heap-map.js: "first,last,end,fate" for each


def draw(cells: Sequence[Cell]) -> HeapMap:
    sums = list(accumulate((max(1, cell.tokens) for cell in cells), initial=0))
    edges = [WIDTH * tokens / max(1, sums[-1]) for tokens in sums]
    placed = list(zip(cells, edges, edges[1:], strict=False))
    paths = dict.fromkeys(reversed(Fate), "")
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
