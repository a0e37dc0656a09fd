"""Lists of sessions."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from django.db.models import Expression, F, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast, Lower, StrIndex
from django.db.models.lookups import GreaterThan

from ctxgc.models import Policy, Run, Session
from ctxgc.queries.attention import Problem, having, having_any

ORDERS: dict[str, F | Expression] = {
    "updated": F("updated"),
    "title": Lower("title"),
    "messages": F("message_count"),
    "reclaimed": F("reclaimed_tokens"),
    "saved": F("whole_cost") - F("sent_cost") - F("summary_cost"),
    "use": F("fullness"),
    "run": F("last_run__time"),
}
DEFAULT_ORDER = "-updated"
ANY_PROBLEM = "attention"
TREND_RUNS = 16


@dataclass(frozen=True, slots=True)
class SessionFilter:
    q: str = ""
    tag: str = ""
    policy: str = ""
    health: str = ""  # a problem, or ANY_PROBLEM
    archived: bool = False
    sort: str = ""  # one of ORDERS, with "-" before it for descending


def matching_sessions(chosen: SessionFilter) -> QuerySet[Session]:
    """Each with `last_run_time`."""
    sessions = Session.objects.filter(archived=chosen.archived)
    if chosen.q:
        sessions = sessions.filter(named(chosen.q) | Q(model__icontains=chosen.q))
    if chosen.tag:
        sessions = sessions.filter(tagged(chosen.tag))
    if chosen.policy:
        sessions = sessions.filter(policy__name=chosen.policy)
    if chosen.health:
        ailing = having_any() if chosen.health == ANY_PROBLEM else having(Problem(chosen.health))
        sessions = sessions.filter(ailing)
    sort = chosen.sort or DEFAULT_ORDER
    column = ORDERS[sort.removeprefix("-")]
    last = True if sort.removeprefix("-") == "run" else None  # elsewhere, it would bar an index
    order = column.desc(nulls_last=last) if sort.startswith("-") else column.asc(nulls_last=last)
    sessions = sessions.select_related("policy").defer("tools", "envelope", "policy__settings")
    return sessions.annotate(last_run_time=F("last_run__time")).order_by(order, "id")


def named(text: str) -> Q:
    """The condition that this is a session's id or key, or that its title has all these words."""
    return Q(id=text) | Q(key=text) | Q(*(Q(title__icontains=word) for word in text.split()))


def tagged(tag: str) -> Q:
    """SQLite can't look into a JSON list, so this goes by its text, which only SQLite escapes."""
    spellings = {json.dumps(tag), json.dumps(tag, ensure_ascii=False)}
    tags = Cast("tags", TextField())
    return reduce(or_, (Q(GreaterThan(StrIndex(tags, Value(text)), 0)) for text in spellings))


def tags_in_use(most: int = 100) -> list[str]:
    """The most common, in alphabetical order."""
    lists = Session.objects.exclude(tags=[]).values_list("tags", flat=True).distinct()
    counts = Counter(str(tag) for tags in lists for tag in tags)
    return sorted((tag for tag, _ in counts.most_common(most)), key=str.casefold)


def policy_names() -> list[str]:
    return list(Policy.objects.values_list("name", flat=True))


def trends(sessions: Sequence[Session]) -> dict[str, list[tuple[int, int]]]:
    """For each, (message, payload tokens) on both sides of its latest runs, and now."""
    points: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for session in sessions:
        if session.run_count <= TREND_RUNS:
            points[session.id].append((0, 0))
    long = [s for s in sessions if s.run_count > TREND_RUNS]
    latest = (Q(session=s.id, number__gt=s.run_count - TREND_RUNS) for s in long)
    whole = Q(session__in=[s.id for s in sessions if s.run_count <= TREND_RUNS])
    runs = Run.objects.filter(Q(whole, *latest, _connector=Q.OR)).order_by("number")
    for id, at, before, after in runs.values_list(
        "session", "at_message", "tokens_before", "tokens_after"
    ):
        points[id] += [(at, before), (at, after)]
    for session in sessions:
        points[session.id].append((session.message_count, session.payload_tokens))
    return points
