"""What an agent gets back of its own conversation: parts, a page at a time, and search results."""

from collections.abc import Sequence

from django.db.models.functions import Length, Substr

from ctxgc.engine.values import RECALL_TOOL, State
from ctxgc.errors import BadInput, Refused
from ctxgc.llm.tools import PROXY_TOOLS, TOOLS
from ctxgc.models import Session
from ctxgc.models.fields import AnyTextField
from ctxgc.search.results import search
from ctxgc.search.scope import SearchFilters
from ctxgc.sessions.heap import limits_of, model_of
from ctxgc.sessions.lookups import find_parts, without_replaced

MAX_PAGE_TOKENS = 4_000


def recall(
    session: Session,
    part_ids: Sequence[int],
    offset: int = 0,
    *,
    max_tokens: int = MAX_PAGE_TOKENS,
    last_part: int | None = None,
) -> str:
    """One page, small enough not to be clipped itself. `offset` counts across all the parts.

    The proxy gives the `last_part` of its request. Later and pruned parts are then refused.
    """
    find_parts(session, part_ids=part_ids)
    allowed = without_replaced(session, part_ids)
    part_ids = [id for id in part_ids if id in allowed]
    if last_part is not None:
        pruned = session.parts.filter(number__in=part_ids, state=State.PRUNED)
        barred = {*pruned.values_list("number", flat=True), *(n for n in part_ids if n > last_part)}
        if barred:
            raise Refused(f"part {min(barred)} has been withdrawn, and can't be recalled")
    meter = model_of(session).meter
    room = min(max(200, limits_of(session).budget // 8), MAX_PAGE_TOKENS, max_tokens)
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


def search_text(
    session: Session, keywords: str, top_k: int, *, last_part: int | None = None
) -> str:
    """Skips calls to ctxgc's own tools and their results, or a search would find itself."""
    lines, own = [], {*TOOLS, *PROXY_TOOLS}
    for hit in search(keywords, session, SearchFilters(replaced=False), top_k=3 * top_k + 10).hits:
        if not (part := hit.part):
            lines.append(f"[summary] {hit.snippet}")
        elif last_part is not None and (part.number > last_part or part.state is State.PRUNED):
            continue
        elif part.tool.rpartition("__")[2] not in own:  # MCP clients prefix the names
            place = f"part {part.number} of message {part.message.number}"
            lines.append(f"[{place}, {part.message.role}, {part.fate}] {hit.snippet}")
    found, tool = "\n".join(lines[:top_k]), "recall" if last_part is None else RECALL_TOOL
    return f"{found}\n\n{tool} gives a part in full." if found else "Nothing matches."
