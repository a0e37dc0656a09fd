"""Figures across sessions, archived ones included."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import connection
from django.db.models import Count, F, IntegerField, Q, QuerySet, Sum
from django.db.models.expressions import RawSQL
from django.utils import timezone

from ctxgc.models import Run, Session
from ctxgc.sessions.log import IS_ROUTINE, Within, runs_in
from ctxgc.sessions.spending import Costs, cost_sums

SLICE_COUNT = 64
COST_GROUPINGS = {"project": "project_id", "token": "token__name", "model": "model"}


@dataclass(frozen=True, slots=True)
class Totals:
    sessions: int
    in_archive: int
    messages: int
    history: int
    dropped: int  # of the histories, by their clients
    payloads: int
    reclaimed: int
    runs: int  # without clients' routine changes
    costs: Costs


@dataclass(frozen=True, slots=True)
class TimeSlice:
    start: datetime
    end: datetime
    reclaimed: int  # net of what pins and undos brought back
    runs: int


@dataclass(frozen=True, slots=True)
class CostGroup:
    name: str  # empty for the sessions that have no token, or no known model
    sessions: int
    costs: Costs


def costs_by(sessions: QuerySet[Session]) -> dict[str, list[CostGroup]]:
    """The totals by "project", by "token" and by "model", each with the dearest first."""
    rows = sessions.order_by().values_list(*COST_GROUPINGS.values())
    found = list(rows.annotate(Count("id"), **cost_sums()))
    totals = {}
    for place, grouping in enumerate(COST_GROUPINGS):
        by_name = defaultdict(list)
        for row in found:
            by_name[row[place] or ""].append(row[len(COST_GROUPINGS) :])
        sums = {name: list(map(sum, zip(*each, strict=True))) for name, each in by_name.items()}
        groups = (CostGroup(name, count, Costs(*costs)) for name, (count, *costs) in sums.items())
        totals[grouping] = sorted(groups, key=lambda group: (-group.costs.paid, group.name))
    return totals


def read_totals(sessions: QuerySet[Session]) -> Totals:
    sums = sessions.aggregate(
        sessions=Count("id"),
        in_archive=Count("id", filter=Q(archived=True)),
        messages=Sum("message_count", default=0),
        history=Sum("history_tokens", default=0),
        dropped=Sum("dropped_tokens", default=0),
        payloads=Sum("payload_tokens", default=0),
        reclaimed=Sum("reclaimed_tokens", default=0),
        runs=Sum("run_count", default=0),
        **cost_sums(),
    )
    if sums["dropped"]:
        changed = sessions.exclude(dropped_tokens=0)
        sums["runs"] -= Run.objects.filter(IS_ROUTINE, session__in=changed).count()
    costs = Costs(*map(sums.pop, cost_sums()))
    return Totals(**sums, costs=costs)


def reclaimed_over(period: timedelta, within: Within) -> list[TimeSlice]:
    """Tokens reclaimed in equal time slices, from the period's first run to its last."""
    runs = runs_in(within).filter(time__gte=timezone.now() - period)
    runs = runs.exclude(tokens_before=F("tokens_after"))  # such as a client's, at every turn
    times = runs.order_by("time").values_list("time", flat=True)
    first, last = times.first(), times.last()
    if first is None or last is None:
        return []
    step = max(last - first, timedelta(seconds=1)) / SLICE_COUNT
    starts = [first + n * step for n in range(SLICE_COUNT)]
    rows = runs.annotate(slice=_slice_index_sql(starts)).values_list("slice")
    sums = rows.annotate(tokens=Sum(F("tokens_before") - F("tokens_after")), count=Count("*"))
    found = {n: (int(tokens), count) for n, tokens, count in sums}
    return [TimeSlice(start, start + step, *found.get(n, (0, 0))) for n, start in enumerate(starts)]


def _slice_index_sql(starts: list[datetime]) -> RawSQL:
    """A binary search in SQL. On SQLite, Django's date functions call Python for every row."""
    bounds = []

    def search(low: int, high: int) -> str:
        if high - low == 1:
            return str(low)
        middle = (low + high) // 2
        bounds.append(connection.ops.adapt_datetimefield_value(starts[middle]))
        return f'CASE WHEN "time" < %s THEN {search(low, middle)} ELSE {search(middle, high)} END'

    return RawSQL(search(0, len(starts)), bounds, IntegerField())
