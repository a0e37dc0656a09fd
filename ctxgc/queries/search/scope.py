"""Where to search."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import Exists, Max, Min, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.lookups import IsNull

from ctxgc.engine.values import Fate, Kind, Role
from ctxgc.models import Part, Passage, Session, Shelf
from ctxgc.models.history import RARE_FATES, RARE_KINDS, RARE_ROLES
from ctxgc.models.search import SHELF_BITS

# What passes a filter is listed first if it is no more than this. Otherwise each match of a word
# is put to the filter, which is quick only if it often passes.
MOST_FEW = 10_000


@dataclass(frozen=True, slots=True)
class Filters:
    """A summary has no role, kind, fate or tool, so asking for any of them leaves summaries out."""

    role: Role | None = None
    kind: Kind | None = None
    fate: Fate | None = None
    tool: str = ""
    summaries: bool | None = None  # True for them alone, False for none


@dataclass(frozen=True, slots=True)
class Scope:
    passages: QuerySet[Passage]
    ids: tuple[int, int]  # none lies outside these
    shelves: QuerySet[Shelf] | None  # if only some sessions are searched
    size: int  # in parts, before the filters
    few: list[int] | None = None  # the ids of all the passages, if a filter lets few pass

    @property
    def one_session(self) -> bool:
        return self.ids[0] >> SHELF_BITS == self.ids[1] >> SHELF_BITS


def scope_of(within: Session | QuerySet[Session] | None, filters: Filters) -> Scope:
    scope = _sessions_scope(within, _filtered(filters))
    if scope.size > MOST_FEW and (few := _few(within, filters)) is not None:
        return replace(scope, passages=Passage.objects.all(), few=few)
    return scope


def _sessions_scope(
    within: Session | QuerySet[Session] | None, passages: QuerySet[Passage]
) -> Scope:
    if isinstance(within, Session):
        shelf = Shelf.objects.filter(session=within).first()
        return Scope(passages, shelf.ids if shelf else (0, 0), None, within.part_count)
    sessions = Session.objects.all() if within is None else within
    shelves = None if within is None else Shelf.objects.filter(session__in=within.values("id"))
    ends = (Shelf.objects.all() if shelves is None else shelves).aggregate(
        first=Min("id", default=0), last=Max("id", default=0)
    )
    ids = Shelf(id=ends["first"]).ids[0], Shelf(id=ends["last"]).ids[1]
    return Scope(passages, ids, shelves, sessions.aggregate(n=Sum("part_count", default=0))["n"])


def _few(within: Session | QuerySet[Session] | None, filters: Filters) -> list[int] | None:
    sessions = Session.objects.filter(id=within.id) if isinstance(within, Session) else within
    for ids, others in _indexed(filters, sessions):
        if ids[: MOST_FEW + 1].count() <= MOST_FEW:
            theirs = Q(part__in=ids) if ids.model is Part else Q(summary__in=ids)
            return list(_filtered(others).filter(theirs).values_list("id", flat=True))
    return None


def _indexed(
    filters: Filters, within: QuerySet[Session] | None
) -> Iterator[tuple[QuerySet[Any, Any], Filters]]:
    """For each filter that has an index, the parts or summaries that pass it, and the others."""
    sessions = Session.objects.all() if within is None else within
    parts = Part.objects.values("id")
    theirs = parts.filter(session__in=sessions.values("id"))
    if filters.summaries:
        yield sessions.exclude(summary=None).values("summary"), filters
    if filters.role in RARE_ROLES:
        said = parts if within is None else parts.filter(message__session__in=within.values("id"))
        yield said.filter(message__role=filters.role), replace(filters, role=None)
    if filters.kind in RARE_KINDS:
        yield parts.filter(kind=filters.kind), replace(filters, kind=None)
    if filters.fate in RARE_FATES:
        fated = (parts if within is None else theirs).filter(fate=filters.fate)
        yield fated, replace(filters, fate=None)
    if filters.tool:
        yield theirs.filter(tool=filters.tool).exclude(tool=""), replace(filters, tool="")


def _filtered(filters: Filters) -> QuerySet[Passage]:
    columns = {
        "message__role": filters.role,
        "kind": filters.kind,
        "fate": filters.fate,
        "tool": filters.tool,
    }
    passages = Passage.objects.all()
    if wanted := {name: value for name, value in columns.items() if value}:
        # Not a join, for which PostgreSQL may read every part.
        passing = Part.objects.filter(id=OuterRef("part"), **wanted).values("id")
        passages = passages.filter(IsNull(Subquery(passing), False))
    # Earlier versions say much the same, and would crowd the results.
    newest = Q(Exists(Session.objects.filter(summary=OuterRef("summary"))))
    sources = {None: Q(summary=None) | newest, True: newest, False: Q(summary=None)}
    return passages.filter(sources[filters.summaries])
