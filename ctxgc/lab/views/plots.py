"""The lab's plots. Coordinates are percentages, so that text keeps its size at any width."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ctxgc.lab.scoring.scores import TrialOutcome
from ctxgc.lab.scoring.trials import Method
from ctxgc.lab.views.rows import ResultRow
from ctxgc.web.formatting import rounded

MAX_CURVE_POINTS = 600
MAX_LOSS_MARKS = 120
# Width and height of a point's label.
LABEL_SIZE = (11, 4.5)


@dataclass(frozen=True, slots=True)
class Tick:
    at: float
    label: str


@dataclass(frozen=True, slots=True)
class Point:
    row: ResultRow
    x: float
    y: float
    label: str = ""
    side: int = 1  # of its label: 1 is right, and -1 left

    @property
    def label_x(self) -> int:
        return self.side * (14 if self.row.wins else 9)


@dataclass(frozen=True, slots=True)
class Frontier:
    """The scatter plot of retention against cost."""

    points: list[Point]
    links: list[tuple[Point, Point]]  # from each budget of a policy to the next
    xs: list[Tick]
    ys: list[Tick]
    even: float  # the x at which the cost equals that of not collecting

    @property
    def beyond(self) -> float:
        return 100 - self.even


@dataclass(frozen=True, slots=True)
class Mark:
    """Marks a group of adjacent turns that had losses."""

    x: float
    width: float
    turn: int
    count: int
    first: int  # the number of the first loss


@dataclass(frozen=True, slots=True)
class Curve:
    row: ResultRow
    points: str
    peak: int
    marks: list[Mark]


@dataclass(frozen=True, slots=True)
class Growth:
    """The line chart of payload size by turn."""

    curves: list[Curve]
    xs: list[Tick]
    ys: list[Tick]
    limits: list[Tick]  # the budget and the window, if they are within the plot
    beyond: int  # the uncollected history's peak if it is above the plot, or 0


def frontier(rows: Sequence[ResultRow]) -> Frontier:
    costs = _axis_ticks(1.1 * max(row.ratio for row in rows))
    losses = _axis_ticks(max(1, 1.05 * max(100 - row.score.retention for row in rows)), cap=100)
    placed = [
        Point(row, _percent(row.ratio, costs[-1]), _percent(100 - row.score.retention, losses[-1]))
        for row in sorted(rows, key=lambda r: (not r.wins, r.contender.method is Method.WINDOW))
    ]
    points = list(_place_labels(placed))
    in_series = sorted(points, key=lambda point: (point.row.series, point.row.place))
    return Frontier(
        points=points[::-1],  # the winner is drawn last
        links=[(a, b) for a, b in pairwise(in_series) if a.row.series == b.row.series],
        xs=[Tick(_percent(step, costs[-1]), f"{step:g}×") for step in costs],
        ys=[Tick(_percent(step, losses[-1]), f"{100 - step:g}%") for step in losses],
        even=_percent(1, costs[-1]),
    )


def _place_labels(points: Sequence[Point]) -> Iterator[Point]:
    """Label each point with its budget, on a free side. With neither free, it gets no label."""
    taken = [(point.x, point.y) for point in points]
    label_width, label_height = LABEL_SIZE
    for point in points:
        near = [x - point.x for x, y in taken if abs(y - point.y) < label_height]
        side = next((s for s in (1, -1) if not any(0 < s * gap < label_width for gap in near)), 0)
        if side and (budget := point.row.contender.budget):
            taken.append((point.x + side * label_width / 2, point.y))
            point = replace(point, label=rounded(budget), side=side)
        yield point


def growth(
    rows: Sequence[ResultRow], outcomes: Mapping[int, TrialOutcome], budget: int, window: int
) -> Growth:
    """The y axis fits the policies' curves. A far larger uncollected history runs off the top."""
    peaks = {method: [1] for method in Method}
    for row in rows:
        peaks[row.contender.method].append(outcomes[row.place].score.peak)
    uncollected, collected = max(peaks[Method.NONE]), max(peaks[Method.POLICY])
    sizes = _axis_ticks(max(collected, min(uncollected, 1.5 * collected), 10))
    top, turns = sizes[-1], len(outcomes[rows[0].place].sizes)
    span = max(1, turns - 1)
    ticks = {1, *(int(step) for step in _axis_ticks(max(turns, 5)) if 0 < step <= turns)}
    limits = {"Budget": budget, "Window": window}
    return Growth(
        curves=[_curve(row, outcomes[row.place], top) for row in rows],
        xs=[Tick(_percent(turn - 1, span), f"{turn:,}") for turn in sorted(ticks)],
        ys=[Tick(100 - _percent(step, top), rounded(int(step))) for step in sizes],
        limits=[Tick(100 - _percent(n, top), name) for name, n in limits.items() if n <= top],
        beyond=uncollected if uncollected > top else 0,
    )


def _curve(row: ResultRow, outcome: TrialOutcome, top: float) -> Curve:
    sizes = outcome.sizes if len(outcome.sizes) > 1 else outcome.sizes * 2
    span, stride = len(sizes) - 1, math.ceil(2 * len(sizes) / MAX_CURVE_POINTS)
    kept = {0, span}
    for start in range(0, len(sizes), stride):  # downsample, keeping each bucket's min and max
        bucket = range(start, min(start + stride, len(sizes)))
        kept |= {min(bucket, key=sizes.__getitem__), max(bucket, key=sizes.__getitem__)}
    points = (f"{_percent(at, span)},{100 - _percent(sizes[at], top):.2f}" for at in sorted(kept))
    return Curve(row, " ".join(points), outcome.score.peak, _marks(outcome, span))


def _marks(outcome: TrialOutcome, span: int) -> list[Mark]:
    stride = math.ceil((span + 1) / MAX_LOSS_MARKS)
    width = min(2.0, _percent(0.7 * stride, span))
    buckets: dict[int, list[int]] = {}
    for number, loss in enumerate(outcome.losses, 1):
        buckets.setdefault((loss.turn - 1) // stride, []).append(number)
    return [
        Mark(
            x=round(_percent(bucket * stride, span) - width / 2, 2),
            width=width,
            turn=outcome.losses[numbers[0] - 1].turn,
            count=len(numbers),
            first=numbers[0],
        )
        for bucket, numbers in buckets.items()
    ]


def _axis_ticks(highest: float, cap: float = math.inf) -> list[float]:
    """Round numbers from 0 up to at least `highest`."""
    highest = min(highest, cap)
    unit = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(n * unit for n in (1, 2, 2.5, 5, 10) if 6 * n * unit >= highest)
    return [round(n * step, 6) for n in range(math.ceil(highest / step) + 1)]


def _percent(part: float, whole: float) -> float:
    return round(100 * part / whole, 2)
