"""The timeline as a chart. Positions are in percent, so that it can be drawn at any size."""

import math
from dataclasses import dataclass
from itertools import groupby, pairwise

from ctxgc.queries.timeline import Timeline, TimelineTurn

NARROW, WIDE = 44, 130  # columns
MIN_COLUMNS = 24  # so that a few turns don't get very wide columns
HEIGHT = 82  # of the tallest column; the marks of runs are below
TOP = 2


@dataclass(frozen=True, slots=True)
class TimelineColumn:
    turn: TimelineTurn  # if it stands for several turns, the chosen one or else the largest
    runs: tuple[int, ...]
    chosen: bool
    x: float
    y: float
    height: float

    @property
    def over(self) -> bool:
        return self.turn.tokens > self.turn.budget


@dataclass(frozen=True, slots=True)
class Chart:
    timeline: Timeline
    columns: list[TimelineColumn]
    width: float  # of a column, and of its bar
    bar_width: float
    budgets: list[tuple[float, float, float]]  # the budget line's segments, as (x1, x2, y)
    turns_per_column: int

    @property
    def over(self) -> bool:
        return any(column.over for column in self.columns)


def draw(timeline: Timeline, max_columns: int, chosen: int | None = None) -> Chart:
    turns = timeline.turns
    size = math.ceil(len(turns) / max_columns) or 1
    # The last turn has a column of its own: a run may just have made it much the smallest.
    starts = [*range(0, len(turns) - 1, size), len(turns) - 1] if turns else []
    groups = [turns[start:end] for start, end in pairwise([*starts, len(turns)])]
    width = 100 / max(len(groups), MIN_COLUMNS)
    scale = HEIGHT / max((max(turn.tokens, turn.budget) for turn in turns), default=1)
    columns = []
    for at, group in enumerate(groups):
        turn = max(group, key=lambda turn: (turn.message == chosen, turn.tokens))
        height = max(1.0, turn.tokens * scale)
        runs = tuple(run for each in group for run in each.runs)
        geometry = (round(value, 2) for value in (at * width, TOP + HEIGHT - height, height))
        columns.append(TimelineColumn(turn, runs, turn.message == chosen, *geometry))
    steps = [
        (next(same_budget).x, round(TOP + HEIGHT - budget * scale, 2))
        for budget, same_budget in groupby(columns, lambda column: column.turn.budget)
    ]
    ends = [*(x for x, _ in steps[1:]), 100.0]
    budgets = [(x, end, y) for (x, y), end in zip(steps, ends, strict=False)]
    return Chart(timeline, columns, round(width, 2), round(width * 0.78, 2), budgets, size)
