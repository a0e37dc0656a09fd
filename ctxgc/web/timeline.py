"""The timeline as a chart. Positions are in percent, so that it can be drawn at any size."""

import math
from collections import defaultdict
from copy import copy
from dataclasses import dataclass
from itertools import groupby, pairwise

from django.db.models import Count, Q, Sum

from ctxgc.engine.tokens import MESSAGE_TOKENS
from ctxgc.engine.values import Role
from ctxgc.models import Run, Session
from ctxgc.models.field_history import LIMIT_COLUMNS
from ctxgc.models.log import CLIENT_KINDS
from ctxgc.sessions.heap import limits_of

WINDOW_MESSAGES = 1_000
MAX_RUNS = 2 * WINDOW_MESSAGES
MAX_BUDGET_CHANGES = 200
NARROW, WIDE = 44, 130  # columns
MIN_COLUMNS = 24  # so that a few turns don't get very wide columns
HEIGHT = 82  # of the tallest column; the marks of runs are below
TOP = 2


@dataclass(frozen=True, slots=True)
class TimelineTurn:
    message: int | None  # the assistant message; None for the next turn
    tokens: int
    budget: int
    runs: tuple[int, ...]  # the runs since the previous turn


@dataclass(frozen=True, slots=True)
class Timeline:
    turns: list[TimelineTurn]
    first: int  # the window's messages
    last: int


def read_timeline(session: Session, around: int | None = None) -> Timeline:
    """Windows are counted back from the end, so that stepping through one does not shift it."""
    count = session.message_count
    last = count - max(0, count - (around or count)) // WINDOW_MESSAGES * WINDOW_MESSAGES
    first = max(1, last - WINDOW_MESSAGES + 1)
    moved = Q(event=False) | Q(kind__in=CLIENT_KINDS, record_count__gt=0)
    runs = session.runs.filter(moved, at_message__range=(first - 1, last)).order_by("-number")
    sizes: dict[int, int] = {}
    runs_at: defaultdict[int, list[int]] = defaultdict(list)
    newest = runs.values_list("at_message", "number", "tokens_after", "kind", "event")
    for at, number, tokens, kind, event in reversed(list(newest[:MAX_RUNS])):
        sizes[at] = tokens
        if not (event and kind == Run.Kind.RESEND):  # there may be one at every turn
            runs_at[at].append(number)
    budgets, size = _budgets(session, first), _size_before(session, first)
    turns: list[TimelineTurn] = []
    runs_since_turn: list[int] = []
    rows = session.messages.filter(number__range=(first, last)).order_by("number")
    for number, role, tokens in rows.values_list("number", "role", "tokens"):
        size = sizes.get(number - 1, size)
        runs_since_turn += runs_at.get(number - 1, ())
        while budgets[-1][0] < number:
            budgets.pop()
        if role == Role.ASSISTANT:
            turns.append(TimelineTurn(number, size, budgets[-1][1], tuple(runs_since_turn)))
            runs_since_turn = []
        size += round((tokens + MESSAGE_TOKENS) * session.calibration)
    if last == count:
        runs_since_turn += runs_at.get(last, ())
        turns.append(
            TimelineTurn(None, session.payload_tokens, budgets[0][1], tuple(runs_since_turn))
        )
    return Timeline(turns, first, last)


def _size_before(session: Session, message: int) -> int:
    """Estimate the payload's size before a message, working back from the next measured size."""
    runs = session.runs.filter(at_message__gte=message - 1).order_by("number")
    run = runs.only("session", "kind", "at_message", "tokens_before", "tokens_after").first()
    at, tokens = session.message_count, session.payload_tokens
    if run:
        at, tokens = run.at_message, run.tokens_before
    if run and run.by_client and not run.reclaimed:  # it measured what the client had left
        tokens += run.records.aggregate(n=Sum("reclaimed", default=0))["n"] * session.calibration
    since = session.messages.filter(number__range=(message, at))
    grown = since.aggregate(size=Sum("tokens", default=0) + Count("id") * MESSAGE_TOKENS)["size"]
    return max(0, int(tokens - grown * session.calibration))


def _budgets(session: Session, first: int) -> list[tuple[int, int]]:
    """(last message sent under the budget, budget) for each budget, newest first."""
    then = copy(session)
    budgets = [(session.message_count, limits_of(then).budget)]
    changes = session.former_values.filter(column__in=LIMIT_COLUMNS, at_message__gte=first)
    for former in changes.order_by("-id")[:MAX_BUDGET_CHANGES]:
        setattr(then, former.column, former.value)
        budgets.append((former.at_message, limits_of(then).budget))
    return budgets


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
