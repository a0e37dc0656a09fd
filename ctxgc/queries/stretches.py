"""What a stretch of parts holds, without their content."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import F, Max, Min, QuerySet, Sum, Value

from ctxgc.engine.difference import Stretch
from ctxgc.models import Part, Session


@dataclass(frozen=True, slots=True)
class Extent:
    first_message: int
    last_message: int
    tokens: int


def extents(session: Session, stretches: Sequence[Stretch]) -> dict[int, Extent]:
    """By each stretch's first part, in one query."""
    each = [
        session.parts.filter(number__range=(stretch.first, stretch.last))
        .values("session")
        .annotate(
            at=Value(stretch.first),
            start=Min("message__number"),
            end=Max("message__number"),
            size=Sum("tokens"),
        )
        .values_list("at", "start", "end", "size")
        for stretch in stretches
    ]
    rows = each[0].union(*each[1:], all=True) if each else ()
    return {at: Extent(start, end, size) for at, start, end, size in rows}


def parts_between(session: Session, first: int, last: int) -> QuerySet[Part]:
    parts = session.parts.filter(number__range=(first, min(last, session.part_count)))
    brief = parts.only("session", "number", "kind", "hint", "tokens", "state", "revision")
    return brief.annotate(message_number=F("message__number")).order_by("number")
