"""Filters a transcript by role, tool, state, fate or size."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from urllib.parse import urlencode

from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, When
from django.http import QueryDict

from ctxgc.engine.values import Fate, Kind, Reason, Role, State
from ctxgc.models import Part, Session
from ctxgc.models.history import RARE_STATES
from ctxgc.sessions.log import CLIENT_REASONS
from ctxgc.sessions.part_rows import PRESENT_FATES
from ctxgc.web.params import enum_param, int_param
from ctxgc.web.transcript.rows import IS_PAIRED_RESULT

MAX_TOOLS_LISTED = 200
SIZES = (100, 500, 2_000, 10_000)


@dataclass(frozen=True, slots=True)
class PartFilter:
    """A part matches if it meets all that is set."""

    role: Role | None = None
    tool: str | None = None
    state: State | None = None
    fate: Fate | None = None
    size: int | None = None  # minimum, in tokens

    @property
    def chosen(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if value}

    @property
    def query(self) -> str:
        return urlencode(self.chosen)

    @property
    def prefix(self) -> str:
        """The query string with a trailing "&", or "" if no filter is set."""
        return self.query and f"{self.query}&"

    @property
    def condition(self) -> Q:
        columns = {"role": "message__role", "size": "tokens__gte"}
        wanted = Q(**{columns.get(name, name): value for name, value in self.chosen.items()})
        if self.fate:  # what the client dropped is labelled so, and not by its fate
            wanted &= ~Q(reason__in=CLIENT_REASONS)
        return wanted & ~Q(reason=Reason.REPLACED) if self.state is State.PINNED else wanted

    @property
    def sparse(self) -> bool:
        """True if an index covers the filter and few parts are likely to match."""
        return self.state in RARE_STATES or self.fate in PRESENT_FATES


def matching_row_starts(session: Session, filters: PartFilter) -> QuerySet[Part]:
    """The first part of each row that has a match."""
    parts = session.parts.exclude(IS_PAIRED_RESULT)
    if not filters.chosen:
        return parts
    if filters.sparse:
        lead = Case(When(IS_PAIRED_RESULT, then=F("group")), default=F("number"))
        rows = parts.filter(number__in=session.parts.filter(filters.condition).values(lead=lead))
        # The outer query omits the session, or the database would scan its parts in order.
        return Part.objects.filter(id__in=rows.values("id"))
    answer = session.parts.filter(filters.condition, group=OuterRef("number"))
    return parts.filter(filters.condition | (Q(kind=Kind.TOOL_CALL) & Exists(answer)))


def count_matches(session: Session, filters: PartFilter) -> int:
    parts = session.parts.exclude(tool="") if filters.tool else session.parts.all()
    if filters.role:  # or PostgreSQL may read every session's messages
        parts = parts.filter(message__session=session)
    return parts.filter(filters.condition).count()


def matches_between(session: Session, filters: PartFilter, first: int, last: int) -> list[int]:
    """The matches in messages `first` to `last`, and those shown under a call in them."""
    between = Q(message__number__range=(first, last))
    rows = matching_row_starts(session, filters).filter(between)
    parts = session.parts.filter(filters.condition, between)
    return sorted({id for found in (rows, parts) for id in found.values_list("number", flat=True)})


def tools_called(session: Session) -> list[str]:
    names = session.parts.exclude(tool="").order_by("tool").values_list("tool", flat=True)
    return list(names.distinct()[:MAX_TOOLS_LISTED])


@dataclass(frozen=True, slots=True)
class Menu:
    name: str
    chosen: object
    options: list[tuple[object, str]]


def parse_part_filter(values: QueryDict) -> PartFilter:
    return PartFilter(
        role=enum_param(values, "role", Role),
        tool=values.get("tool") or None,
        state=enum_param(values, "state", State),
        fate=enum_param(values, "fate", Fate),
        size=int_param(values, "size"),
    )


def filter_menus(part_filter: PartFilter, tools: list[str]) -> list[Menu]:
    """The menus always include the URL's values, so that every active filter is visible."""
    names = sorted({*tools, *filter(None, [part_filter.tool])})
    sizes = sorted({*SIZES, *filter(None, [part_filter.size])})
    return [
        Menu("role", part_filter.role, _options(Role)),
        Menu("tool", part_filter.tool, [(name, name) for name in names]),
        Menu("state", part_filter.state, _options(State)),
        Menu("fate", part_filter.fate, _options(Fate)),
        Menu("size", part_filter.size, [(size, f"{size:,}+ tokens") for size in sizes]),
    ]


def _options(values: type[StrEnum]) -> list[tuple[object, str]]:
    return [(value, value.capitalize()) for value in values]
