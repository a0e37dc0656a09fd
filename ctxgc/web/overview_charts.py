"""The overview's charts, as coordinates in a box of 100 by 100 that the page stretches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate

from ctxgc.ops.totals import TimeSlice


@dataclass(frozen=True, slots=True)
class Sparkline:
    points: str
    budget_y: float
    peak: int


@dataclass(frozen=True, slots=True)
class ReclaimedColumn:
    x: float
    width: float
    when: str
    slice: TimeSlice
    so_far: int


@dataclass(frozen=True, slots=True)
class ReclaimedChart:
    """The chart of cumulative tokens reclaimed."""

    line: str
    area: str
    columns: tuple[ReclaimedColumn, ...]
    levels: tuple[int, int, int]  # top, middle and bottom
    times: tuple[str, str, str]
    total: int


def sparkline(points: Sequence[tuple[int, int]], budget: int) -> Sparkline:
    """Payload tokens by message. An import's peak is cut off, or it would flatten the rest."""
    first, peak = points[0][0], max(tokens for _, tokens in points)
    width, top = max(1, points[-1][0] - first), max(1, budget, min(peak, budget * 1.3))
    line = [
        (100 * (at - first) / width, 100 - 100 * min(tokens, top) / top) for at, tokens in points
    ]
    return Sparkline(_svg_points(line), round(100 - 100 * budget / top, 1), peak)


def reclaimed_chart(slices: Sequence[TimeSlice]) -> ReclaimedChart | None:
    if not slices:
        return None
    sums = list(accumulate(slice.reclaimed for slice in slices))
    top, bottom = _round_up(max(*sums, 1)), -_round_up(-min(*sums, 0))
    heights = [100 * (top - tokens) / (top - bottom) for tokens in (0, *sums)]
    width, span = 100 / len(slices), slices[-1].end - slices[0].start
    line = [(n * width, y) for n, y in enumerate(heights)]
    return ReclaimedChart(
        line=_svg_points(line),
        area=_svg_points([*line, (100, heights[0])]),
        columns=tuple(
            ReclaimedColumn(n * width, width, _format_time(slice.start, span), slice, so_far)
            for n, (slice, so_far) in enumerate(zip(slices, sums, strict=True))
            if slice.runs
        ),
        levels=(top, (top + bottom) // 2, bottom),
        times=(
            _format_time(slices[0].start, span),
            _format_time(slices[0].start + span / 2, span),
            _format_time(slices[-1].end, span),
        ),
        total=sums[-1],
    )


def _round_up(tokens: int) -> int:
    """Round up to a number whose half is also round, for the axis labels."""
    if tokens <= 0:
        return 0
    unit: int = 10 ** max(0, int(math.log10(tokens)) - 1)
    return next(n * unit for n in (10, 12, 16, 20, 30, 40, 50, 60, 80, 100) if n * unit >= tokens)


def _format_time(time: datetime, span: timedelta) -> str:
    seconds = f":{time:%S}" if span < timedelta(minutes=10) else ""
    return f"{time.day} {time:%b, %H:%M}{seconds}"


def _svg_points(points: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
