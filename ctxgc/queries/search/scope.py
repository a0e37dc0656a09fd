"""Where to search."""

from dataclasses import dataclass

from django.db.models import Exists, Max, Min, OuterRef, Q, QuerySet, Sum

from ctxgc.engine.values import Fate, Kind, Role
from ctxgc.models import Passage, Session, Shelf
from ctxgc.models.search import SHELF_BITS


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

    @property
    def one_session(self) -> bool:
        return self.ids[0] >> SHELF_BITS == self.ids[1] >> SHELF_BITS


def scope_of(within: Session | QuerySet[Session] | None, filters: Filters) -> Scope:
    passages = _filtered(filters)
    if isinstance(within, Session):
        shelf = Shelf.objects.filter(session=within).first()
        return Scope(passages, shelf.ids if shelf else (0, 0), None, within.part_count)
    sessions = Session.objects.all() if within is None else within
    shelves = Shelf.objects.filter(session__in=sessions.values("id"))
    whole = shelves.aggregate(
        first=Min("id", default=0),
        last=Max("id", default=0),
        size=Sum("session__part_count", default=0),
    )
    ids = Shelf(id=whole["first"]).ids[0], Shelf(id=whole["last"]).ids[1]
    return Scope(passages, ids, None if within is None else shelves, whole["size"])


def _filtered(filters: Filters) -> QuerySet[Passage]:
    wanted = {
        "part__message__role": filters.role,
        "part__kind": filters.kind,
        "part__fate": filters.fate,
        "part__tool": filters.tool,
    }
    passages = Passage.objects.filter(**{name: value for name, value in wanted.items() if value})
    # Earlier versions say much the same, and would crowd the results.
    newest = Q(Exists(Session.objects.filter(summary=OuterRef("summary"))))
    sources = {None: Q(summary=None) | newest, True: newest, False: Q(summary=None)}
    return passages.filter(sources[filters.summaries])
