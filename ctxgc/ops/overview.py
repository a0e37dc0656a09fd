"""Filter and sort the list of sessions."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from django.db.models import Count, Expression, F, OuterRef, Q, QuerySet, Subquery, TextField, Value
from django.db.models.functions import Cast, Lower, StrIndex
from django.db.models.lookups import GreaterThan

from ctxgc.models import Policy, Run, Session
from ctxgc.ops.alerts import AlertKind, has_any_problem, has_problem
from ctxgc.sessions.log import COUNTS_AS_LAST_RUN
from ctxgc.sessions.lookups import matches_name

_LAST_RUN = Run.objects.filter(COUNTS_AS_LAST_RUN, session=OuterRef("id")).order_by("-number")[:1]
SORT_ORDERS: dict[str, F | Expression | Subquery] = {
    "updated": F("updated"),
    "title": Lower("title"),
    "messages": F("message_count"),
    "reclaimed": F("reclaimed_tokens"),
    "saved": F("whole_cost") - F("sent_cost") - F("summary_cost"),
    "use": F("fullness"),
    "run": Subquery(_LAST_RUN.values("time")),
}
DEFAULT_ORDER = "-updated"
ANY_PROBLEM = "attention"
TREND_RUNS = 16
MAX_TAGS_LISTED = 100


@dataclass(frozen=True, slots=True)
class SessionFilter:
    q: str = ""
    project: str = ""
    token: str = ""  # its name
    model: str = ""
    tag: str = ""
    policy: str = ""
    health: str = ""  # a problem, or ANY_PROBLEM
    parent: str = ""  # a session's id, for its branches and sub-agents
    archived: bool = False
    sort: str = ""  # one of ORDERS, with "-" before it for descending

    @property
    def narrowed(self) -> bool:
        return replace(self, sort="", archived=False) != SessionFilter()


def matching_sessions(among: QuerySet[Session], filters: SessionFilter) -> QuerySet[Session]:
    sessions = among.filter(archived=filters.archived)
    if not filters.narrowed:  # one row for a conversation, which links to its children
        sessions = sessions.exclude(parent__archived=filters.archived)
    sessions = narrow(sessions, filters)
    sort = filters.sort or DEFAULT_ORDER
    column = SORT_ORDERS[sort.removeprefix("-")]
    last = True if sort.removeprefix("-") == "run" else None  # NULLS LAST prevents index use
    order = column.desc(nulls_last=last) if sort.startswith("-") else column.asc(nulls_last=last)
    sessions = sessions.select_related("policy").defer("tools", "envelope", "policy__settings")
    return sessions.order_by(order, "id")


def narrow(sessions: QuerySet[Session], filters: SessionFilter) -> QuerySet[Session]:
    """Those that pass the filters, in the archive or not."""
    named = {"project": filters.project, "token__name": filters.token, "model": filters.model}
    sessions = sessions.filter(**{column: name for column, name in named.items() if name})
    if filters.parent:
        sessions = sessions.filter(parent=filters.parent)
    if filters.q:
        sessions = sessions.filter(matches_name(filters.q) | Q(model__icontains=filters.q))
    if filters.tag:
        sessions = sessions.filter(has_tag(filters.tag))
    if filters.policy:
        sessions = sessions.filter(policy__name=filters.policy)
    if filters.health == ANY_PROBLEM:
        sessions = sessions.filter(has_any_problem())
    elif filters.health:
        sessions = sessions.filter(has_problem(AlertKind(filters.health)))
    return sessions


def last_runs(sessions: Sequence[Session]) -> dict[str, Run]:
    shown = Session.objects.filter(id__in=[session.id for session in sessions])
    ids = shown.values_list(Subquery(_LAST_RUN.values("id")))
    runs = Run.objects.filter(id__in=ids).only("session", "number", "time")
    return {run.session_id: run for run in runs}


def child_counts(sessions: Sequence[Session]) -> dict[str, dict[str, int]]:
    """By session and relation, the children that are on the same side of the archive."""
    children = Session.objects.filter(parent__in=sessions, archived=F("parent__archived"))
    counts: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for id, relation, count in children.values_list("parent", "relation").annotate(Count("id")):
        counts[id][relation] = count
    return counts


def has_tag(tag: str) -> Q:
    """A filter for a tag. SQLite can't search a JSON list, so match its text, escaped or not."""
    spellings = {json.dumps(tag), json.dumps(tag, ensure_ascii=False)}
    tags = Cast("tags", TextField())
    return Q(*(GreaterThan(StrIndex(tags, Value(text)), 0) for text in spellings), _connector=Q.OR)


def tags_in_use(sessions: QuerySet[Session]) -> list[str]:
    """The most common tags, in alphabetical order."""
    lists = sessions.exclude(tags=[]).values_list("tags", flat=True).distinct()
    counts = Counter(str(tag) for tags in lists for tag in tags)
    return sorted((tag for tag, _ in counts.most_common(MAX_TAGS_LISTED)), key=str.casefold)


def policy_names() -> list[str]:
    return list(Policy.objects.values_list("name", flat=True))


def payload_trends(sessions: Sequence[Session]) -> dict[str, list[tuple[int, int]]]:
    """Per session, (message, payload tokens) before and after each recent run, and now."""
    short = [s.id for s in sessions if s.run_count <= TREND_RUNS]
    long = [s for s in sessions if s.run_count > TREND_RUNS]
    points = defaultdict(list, {id: [(0, 0)] for id in short})
    latest = (Q(session=s.id, number__gt=s.run_count - TREND_RUNS) for s in long)
    runs = Run.objects.filter(Q(*latest, session__in=short, _connector=Q.OR)).order_by("number")
    rows = runs.values_list("session", "at_message", "tokens_before", "tokens_after")
    for id, at, before, after in rows:
        points[id] += [(at, before), (at, after)]
    for session in sessions:
        points[session.id].append((session.message_count, session.payload_tokens))
    return points
