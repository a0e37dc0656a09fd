"""Turn sessions and filters into the set of search entries to look in."""

import json
from dataclasses import dataclass, replace
from typing import Any

from django.db import connection
from django.db.models import BooleanField, Exists, Max, Min, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.expressions import RawSQL
from django.db.models.lookups import IsNull

from ctxgc.engine.values import Fate, Kind, Reason, Role
from ctxgc.models import Part, SearchEntry, Session, Shelf
from ctxgc.models.history import RARE_FATES
from ctxgc.models.search import ID_RANGE_BITS
from ctxgc.search.labels import SUMMARY_LABEL, part_labels
from ctxgc.sessions.log import CLIENT_REASONS

# A part's fate and a session's newest summary change, so they have no label. If at most this many
# rows pass such a filter, their ids are fetched first. Otherwise each match is put to the filter.
MAX_PREFETCHED_IDS = 10_000
MATCH_COLUMNS = ("id", "place", "message_number")


@dataclass(frozen=True, slots=True)
class SearchFilters:
    """A summary has no role, kind, fate or tool, so asking for any of them leaves summaries out."""

    role: Role | None = None
    kind: Kind | None = None
    fate: Fate | None = None
    tool: str = ""
    summaries: bool | None = None  # True: only summaries. False: no summaries
    replaced: bool = True  # False leaves out what a client has replaced, as agents must


@dataclass(frozen=True, slots=True)
class SearchScope:
    entries: QuerySet[SearchEntry]
    ids: tuple[int, int]  # the lowest and highest possible id
    shelves: list[int] | None  # in order, if only some sessions are searched
    size: int  # in parts, before the filters
    labels: tuple[str, ...] = ()  # an entry must have them all
    prefetched: list[int] | None = None  # all entry ids, if `entries` are few

    @property
    def one_session(self) -> bool:
        return self.ids[0] >> ID_RANGE_BITS == self.ids[1] >> ID_RANGE_BITS

    def narrowed_to(self, ids: list[int]) -> "SearchScope":
        """These entries, which are known to be in the scope's sessions and among its `entries`."""
        return replace(self, entries=SearchEntry.objects.all(), prefetched=ids)


def is_among(column: str, ids: list[int]) -> RawSQL:
    return RawSQL(*is_among_sql(column, ids), BooleanField())


def is_among_sql(column: str, ids: list[int]) -> tuple[str, list[str]]:
    """A condition with one parameter, however many the ids are."""
    if connection.vendor == "sqlite":
        return f"{column} IN (SELECT value FROM json_each(%s))", [json.dumps(ids)]
    return f"{column} = ANY(%s::bigint[])", [as_array(ids)]


def as_array(ids: list[int]) -> str:
    """As PostgreSQL reads one. Its driver takes far longer to adapt a long list."""
    return f"{{{json.dumps(ids)[1:-1]}}}"


def build_scope(within: Session | QuerySet[Session] | None, filters: SearchFilters) -> SearchScope:
    entries, labels = _filtered_entries(filters), _labels(filters)
    if isinstance(within, Session) and within.relation == Session.Relation.BRANCH:
        return replace(_fork_scope(within, entries), labels=labels)
    scope = replace(_sessions_scope(within, entries), labels=labels)
    if scope.size > MAX_PREFETCHED_IDS and (ids := _prefetch_ids(within, filters)) is not None:
        shelves = None if scope.shelves is None else set(scope.shelves)
        return scope.narrowed_to(
            [i for i in ids if shelves is None or i >> ID_RANGE_BITS in shelves]
        )
    return scope


def _fork_scope(fork: Session, entries: QuerySet[SearchEntry]) -> SearchScope:
    """Its own entries, and its ancestors' for the parts that it shares with them."""
    shared = fork.parts.exclude(shared=None)
    ancestors = shared.values_list("shared__session", flat=True).distinct()
    own = Q(id__range=_sessions_scope(fork, entries).ids)
    entries = entries.filter(own | Q(Exists(shared.filter(shared=OuterRef("part")))))
    return _sessions_scope(Session.objects.filter(id__in=[fork.id, *ancestors]), entries)


def _sessions_scope(
    within: Session | QuerySet[Session] | None, entries: QuerySet[SearchEntry]
) -> SearchScope:
    if isinstance(within, Session):
        shelf = Shelf.objects.filter(session=within).first()
        return SearchScope(entries, shelf.ids if shelf else (0, 0), None, within.part_count)
    if within is None:
        ends = Shelf.objects.aggregate(first=Min("id", default=0), last=Max("id", default=0))
        size = Session.objects.aggregate(n=Sum("part_count", default=0))["n"]
        return SearchScope(entries, _ids_between(**ends), None, size)
    rows = list(within.order_by().values_list("shelf", "part_count"))
    shelves = sorted(shelf for shelf, _ in rows if shelf is not None)
    ids = _ids_between(shelves[0], shelves[-1]) if shelves else (0, 0)
    return SearchScope(entries, ids, shelves, sum(size for _, size in rows))


def _ids_between(first: int, last: int) -> tuple[int, int]:
    """The range of entry ids from one shelf to another."""
    return Shelf(id=first).ids[0], Shelf(id=last).ids[1]


def _prefetch_ids(
    within: Session | QuerySet[Session] | None, filters: SearchFilters
) -> list[int] | None:
    sessions = Session.objects.filter(id=within.id) if isinstance(within, Session) else within
    ids: QuerySet[Any, int]
    if filters.summaries:
        sessions = Session.objects.all() if sessions is None else sessions
        owner, ids = "summary", sessions.exclude(summary=None).values_list("summary", flat=True)
    elif filters.fate in RARE_FATES:
        parts = _with_fate(filters.fate)
        parts = parts if sessions is None else parts.filter(session__in=sessions.values("id"))
        owner, ids = "part", parts.values_list("id", flat=True)
        filters = replace(filters, fate=None)
    else:
        return None
    if len(found := list(ids[: MAX_PREFETCHED_IDS + 1])) > MAX_PREFETCHED_IDS:
        return None
    own = is_among(f"ctxgc_passage.{owner}_id", found)
    return list(_filtered_entries(filters).filter(own).values_list("id", flat=True))


def _labels(filters: SearchFilters) -> tuple[str, ...]:
    labels = part_labels(filters.role, filters.kind, filters.tool)
    return (*labels, SUMMARY_LABEL) if filters.summaries else labels


def _with_fate(fate: Fate) -> QuerySet[Part]:
    """What the client dropped is shown as dropped, and not by its fate."""
    return Part.objects.filter(fate=fate).exclude(reason__in=CLIENT_REASONS)


def _filtered_entries(filters: SearchFilters) -> QuerySet[SearchEntry]:
    """Those that pass the filters that have no label."""
    entries = SearchEntry.objects.all()
    if filters.fate:
        # Not a join, for which PostgreSQL may read every part.
        passing = _with_fate(filters.fate).filter(id=OuterRef("part")).values("id")
        entries = entries.filter(IsNull(Subquery(passing), False))
    if not filters.replaced:
        replaced = Part.objects.filter(id=OuterRef("part"), reason=Reason.REPLACED).values("id")
        entries = entries.filter(IsNull(Subquery(replaced), True))
    if filters.summaries is False:
        return entries.filter(summary=None)
    # Earlier versions say much the same, and would crowd the results.
    newest = Exists(Session.objects.filter(summary=OuterRef("summary")))
    return entries.filter(Q(summary=None) | Q(newest))
