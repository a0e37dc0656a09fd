"""What a stretch of parts holds, without their content."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import F, Func, QuerySet, Subquery

from ctxgc.engine.difference import Stretch
from ctxgc.models import Part, Session


@dataclass(frozen=True, slots=True)
class Extent:
    first_message: int
    last_message: int
    tokens: int


def extents(session: Session, stretches: Sequence[Stretch]) -> dict[int, Extent]:
    """By each stretch's first part, in two queries."""
    if not stretches:
        return {}
    ends = session.parts.filter(number__in={n for s in stretches for n in (s.first, s.last)})
    messages = dict(ends.values_list("number", "message__number"))
    sums = {
        f"from_{s.first}": Subquery(
            session.parts.filter(number__range=(s.first, s.last)).values(
                sum=Func("tokens", function="SUM")
            )
        )
        for s in stretches
    }
    sizes = Session.objects.annotate(**sums).values_list(*sums).get(id=session.id)
    return {
        s.first: Extent(messages[s.first], messages[s.last], size)
        for s, size in zip(stretches, sizes, strict=True)
    }


def parts_between(session: Session, first: int, last: int) -> QuerySet[Part]:
    parts = session.parts.filter(number__range=(first, min(last, session.part_count)))
    brief = parts.only("session", "number", "kind", "hint", "tokens", "state", "revision")
    return brief.annotate(message_number=F("message__number")).order_by("number")
