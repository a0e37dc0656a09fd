"""The originals behind stubs, a page at a time."""

from collections.abc import Sequence

from django.db.models.functions import Length, Substr

from ctxgc.errors import BadInput
from ctxgc.models import Session
from ctxgc.models.fields import AnyTextField
from ctxgc.queries.heap import limits_of, model_of
from ctxgc.queries.lookups import find_parts

LARGEST_PAGE = 4_000


def recall(session: Session, part_ids: Sequence[int], offset: int = 0) -> str:
    """A page is too small to be clipped in its turn. `offset` counts through all the parts."""
    find_parts(session, part_ids=part_ids)
    meter, room = (
        model_of(session).meter,
        max(200, min(limits_of(session).budget // 8, LARGEST_PAGE)),
    )
    parts = session.parts.filter(number__in=part_ids)
    facts = {
        row[0]: row[1:]
        for row in parts.values_list(
            "number", "message__number", "message__role", "kind", Length("text")
        )
    }
    total = sum(length for *_, length in facts.values())
    if offset and offset >= total:
        raise BadInput(f"these parts have only {total} characters", "offset")
    pages, start = [], 0
    for id in dict.fromkeys(part_ids):
        message, role, kind, length = facts[id]
        skip = max(0, offset - start)
        if skip < length or not (length or skip):
            some = Substr("text", skip + 1, max(room, 1) * 8, output_field=AnyTextField())
            text = meter.head(parts.values_list(some, flat=True).get(number=id), max(room, 1))
            pages.append(
                f"[part {id} of message {message}, {role} {kind}"
                f"{', continued' if skip else ''}]\n{text}"
            )
            room -= meter.count(pages[-1])
            if (reached := start + skip + len(text)) < start + length or (
                room <= 0 and reached < total
            ):
                pages.append(f"[There is more: recall the same part_ids with offset {reached}.]")
                break
        start += length
    return "\n\n".join(pages)
