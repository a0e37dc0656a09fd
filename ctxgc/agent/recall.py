"""The agent's recall tool: the original text of parts, a page at a time."""

from collections.abc import Sequence

from django.db.models.functions import Length, Substr

from ctxgc.errors import BadInput
from ctxgc.models import Session
from ctxgc.models.fields import AnyTextField
from ctxgc.sessions.heap import limits_of, model_of
from ctxgc.sessions.lookups import find_parts, without_replaced

MAX_PAGE_TOKENS = 4_000


def recall(session: Session, part_ids: Sequence[int], offset: int = 0) -> str:
    """One page, small enough not to be clipped itself. `offset` counts across all the parts."""
    find_parts(session, part_ids=part_ids)
    allowed = without_replaced(session, part_ids)
    part_ids = [id for id in part_ids if id in allowed]
    meter = model_of(session).meter
    room = max(200, min(limits_of(session).budget // 8, MAX_PAGE_TOKENS))
    parts = session.parts.filter(number__in=part_ids)
    rows = parts.values_list("number", "message__number", "message__role", "kind", Length("text"))
    details = {row[0]: row[1:] for row in rows}
    total = sum(length for *_, length in details.values())
    if offset and offset >= total:
        raise BadInput(f"these parts have only {total} characters", "offset")
    pages, start = [], 0
    for id in dict.fromkeys(part_ids):
        message, role, kind, length = details[id]
        skip = max(0, offset - start)
        if skip < length or not (length or skip):
            substring = Substr("text", skip + 1, max(room, 1) * 8, output_field=AnyTextField())
            text = meter.head(parts.values_list(substring, flat=True).get(number=id), max(room, 1))
            pages.append(
                f"[part {id} of message {message}, {role} {kind}"
                f"{', continued' if skip else ''}]\n{text}"
            )
            room -= meter.count(pages[-1])
            reached = start + skip + len(text)
            if reached < start + length or (room <= 0 and reached < total):
                pages.append(f"[There is more: recall the same part_ids with offset {reached}.]")
                break
        start += length
    return "\n\n".join(pages)
