"""Sizes and listings of ranges of parts, without their content."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db import connection
from django.db.models import F, QuerySet

from ctxgc.engine.difference import PartRange
from ctxgc.models import Part, Session


@dataclass(frozen=True, slots=True)
class RangeSize:
    first_message: int
    last_message: int
    tokens: int


def range_sizes(session: Session, stretches: Sequence[PartRange]) -> dict[int, RangeSize]:
    """Each range's messages and tokens, keyed by its first part. Takes two queries."""
    if not stretches:
        return {}
    ends = session.parts.filter(number__in={n for s in stretches for n in (s.first, s.last)})
    messages = dict(ends.values_list("number", "message__number"))
    # The ORM takes far longer to build a subquery for each than the database takes to answer.
    with connection.cursor() as cursor:
        cursor.execute(
            f"""WITH stretch(low, high) AS (VALUES {", ".join(["(%s, %s)"] * len(stretches))})
            SELECT low, high, (SELECT SUM(tokens) FROM {Part._meta.db_table}
                WHERE session_id = %s AND number BETWEEN low AND high) FROM stretch""",
            [*(end for s in stretches for end in (s.first, s.last)), session.id],
        )
        rows = cursor.fetchall()
    return {low: RangeSize(messages[low], messages[high], size) for low, high, size in rows}


def parts_between(session: Session, first: int, last: int) -> QuerySet[Part]:
    parts = session.parts.filter(number__range=(first, min(last, session.part_count)))
    brief = parts.only("session", "number", "kind", "hint", "tokens", "state", "revision")
    return brief.annotate(message_number=F("message__number")).order_by("number")
