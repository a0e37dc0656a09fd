"""The lab's plots. Coordinates are percentages, so that text keeps its size at any width."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ctxgc.engine.lab.scoring import Outcome
from ctxgc.engine.lab.trials import Method
from ctxgc.web.lab.rows import Row
from ctxgc.web.wording import rounded

MOST_POINTS = 600
MOST_MARKS = 120
# What a point's label needs, across and down.
LABEL_ROOM = (11, 4.5)


@dataclass(frozen=True, slots=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True, slots=True)
class Point:
    row: Row
    x: float
    y: float
    label: str = ""
    side: int = 1  # of its label: 1 is right, and -1 left

    @property
    def label_x(self) -> int:
        return self.side * (14 if self.row.wins else 9)


@dataclass(frozen=True, slots=True)
class Frontier:
    """Retention against cost."""

    points: list[Point]
    links: list[tuple[Point, Point]]  # from each budget of a policy to the next
    xs: list[Tick]
    ys: list[Tick]
    even: float  # where the cost is that of no collection

    @property
    def beyond(self) -> float:
        return 100 - self.even


@dataclass(frozen=True, slots=True)
class Mark:
    """Some turns that had losses."""

    x: float
    width: float
    turn: int
    count: int
    first: int  # the number of the first of them


@dataclass(frozen=True, slots=True)
class Curve:
    row: Row
    points: str
    peak: int
    marks: list[Mark]


@dataclass(frozen=True, slots=True)
class Growth:
    """Size over time."""

    curves: list[Curve]
    xs: list[Tick]
    ys: list[Tick]
    limits: list[Tick]  # the budget and the window, where they are in sight
    beyond: int  # the peak of no collection, if that is above the plot


def frontier(rows: Sequence[Row]) -> Frontier:
    costs = _steps(1.1 * max(row.ratio for row in rows))
    losses = _steps(max(1, 1.05 * max(100 - row.score.retention for row in rows)), most=100)
    placed = [
        Point(row, _share(row.ratio, costs[-1]), _share(100 - row.score.retention, losses[-1]))
        for row in sorted(rows, key=lambda r: (not r.wins, r.contender.method is Method.WINDOW))
    ]
    points = list(_labelled(placed))
    in_series = sorted(points, key=lambda point: (point.row.series, point.row.place))
    return Frontier(
        points=points[::-1],  # the winner is drawn last
        links=[(a, b) for a, b in pairwise(in_series) if a.row.series == b.row.series],
        xs=[Tick(_share(step, costs[-1]), f"{step:g}×") for step in costs],
        ys=[Tick(_share(step, losses[-1]), f"{100 - step:g}%") for step in losses],
        even=_share(1, costs[-1]),
    )


def _labelled(points: Sequence[Point]) -> Iterator[Point]:
    """Each gets its budget on a side where no point or earlier label is, if it has one."""
    taken = [(point.x, point.y) for point in points]
    across, down = LABEL_ROOM
    for point in points:
        near = [x - point.x for x, y in taken if abs(y - point.y) < down]
        side = next((s for s in (1, -1) if not any(0 < s * gap < across for gap in near)), 0)
        if side and (budget := point.row.contender.budget):
            taken.append((point.x + side * across / 2, point.y))
            point = replace(point, label=rounded(budget), side=side)
        yield point


def growth(
    rows: Sequence[Row], outcomes: Mapping[int, Outcome], budget: int, window: int
) -> Growth:
    """The scale is the policies'. A history that is many times their size leaves by the top."""
    peaks = {method: [1] for method in Method}
    for row in rows:
        peaks[row.contender.method].append(outcomes[row.place].score.peak)
    whole, collected = max(peaks[Method.NONE]), max(peaks[Method.POLICY])
    sizes = _steps(max(collected, min(whole, 1.5 * collected), 10))
    top, turns = sizes[-1], len(outcomes[rows[0].place].sizes)
    span = max(1, turns - 1)
    ticks = {1, *(int(step) for step in _steps(max(turns, 5)) if 0 < step <= turns)}
    limits = {"Budget": budget, "Window": window}
    return Growth(
        curves=[_curve(row, outcomes[row.place], top) for row in rows],
        xs=[Tick(_share(turn - 1, span), f"{turn:,}") for turn in sorted(ticks)],
        ys=[Tick(100 - _share(step, top), rounded(int(step))) for step in sizes],
        limits=[Tick(100 - _share(n, top), name) for name, n in limits.items() if n <= top],
        beyond=whole if whole > top else 0,
    )


def _curve(row: Row, outcome: Outcome, top: float) -> Curve:
    sizes = outcome.sizes if len(outcome.sizes) > 1 else outcome.sizes * 2
    span, stride = len(sizes) - 1, math.ceil(2 * len(sizes) / MOST_POINTS)
    kept = {0, span}
    for start in range(0, len(sizes), stride):  # each stretch keeps its peak and its trough
        stretch = range(start, min(start + stride, len(sizes)))
        kept |= {min(stretch, key=sizes.__getitem__), max(stretch, key=sizes.__getitem__)}
    points = (f"{_share(at, span)},{100 - _share(sizes[at], top):.2f}" for at in sorted(kept))
    return Curve(row, " ".join(points), outcome.score.peak, _marks(outcome, span))


def _marks(outcome: Outcome, span: int) -> list[Mark]:
    stride = math.ceil((span + 1) / MOST_MARKS)
    width = min(2.0, _share(0.7 * stride, span))
    buckets: dict[int, list[int]] = {}
    for number, loss in enumerate(outcome.losses, 1):
        buckets.setdefault((loss.turn - 1) // stride, []).append(number)
    return [
        Mark(
            x=round(_share(bucket * stride, span) - width / 2, 2),
            width=width,
            turn=outcome.losses[numbers[0] - 1].turn,
            count=len(numbers),
            first=numbers[0],
        )
        for bucket, numbers in buckets.items()
    ]


def _steps(reach: float, most: float = math.inf) -> list[float]:
    """Round figures from 0 up to at least `reach`."""
    reach = min(reach, most)
    unit = 10.0 ** math.floor(math.log10(reach / 5))
    step = next(n * unit for n in (1, 2, 2.5, 5, 10) if 6 * n * unit >= reach)
    return [round(n * step, 6) for n in range(math.ceil(reach / step) + 1)]


def _share(part: float, whole: float) -> float:
    return round(100 * part / whole, 2)
