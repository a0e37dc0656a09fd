"""Compares the history with the next payload, or with an earlier turn's (`?at=`)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from django.db import connection
from django.db.models import Count, F, QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ctxgc.engine.layout.difference import AddedText, DifferenceItem, PartRange, ShortenedPart
from ctxgc.engine.layout.difference import difference as steps_of
from ctxgc.engine.values import Fate
from ctxgc.models import Part, Session
from ctxgc.sessions.earlier_payloads import part_statuses, session_before
from ctxgc.sessions.log import CLIENT_REASONS
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.payload import PayloadContext, next_payload
from ctxgc.web.params import ROWS_PER_PAGE, ConsoleRequest, paginate
from ctxgc.web.payload_blocks import block, piece_block
from ctxgc.web.session_layout import render_session_page
from ctxgc.web.turn_picker import requested_turn, select_turn


@dataclass(frozen=True, slots=True)
class RangeSize:
    first_message: int
    last_message: int
    tokens: int
    dropped_parts: int  # of those, what the client had dropped
    dropped_tokens: int

    @property
    def own_tokens(self) -> int:
        return self.tokens - self.dropped_tokens


def range_sizes(session: Session, stretches: Sequence[PartRange]) -> dict[int, RangeSize]:
    """Each range's messages and tokens, keyed by its first part. Takes two queries."""
    if not stretches:
        return {}
    ends = session.parts.filter(number__in={n for s in stretches for n in (s.first, s.last)})
    messages = dict(ends.values_list("number", "message__number"))
    inside = f"FROM {Part._meta.db_table} WHERE session_id = %s AND number BETWEEN low AND high"
    dropped = f"{inside} AND reason IN (%s, %s) AND fate_run <= %s"
    theirs = f"(SELECT COUNT(*) {dropped}), (SELECT COALESCE(SUM(tokens), 0) {dropped})"
    theirs = theirs if session.dropped_tokens else "0, 0"
    by_client: list[str | int] = [session.id, *CLIENT_REASONS, session.run_count]
    # The ORM takes far longer to build a subquery for each than the database takes to answer.
    with connection.cursor() as cursor:
        cursor.execute(
            f"""WITH stretch(low, high) AS (VALUES {", ".join(["(%s, %s)"] * len(stretches))})
            SELECT low, high, (SELECT SUM(tokens) {inside}), {theirs} FROM stretch""",
            [
                *(end for s in stretches for end in (s.first, s.last)),
                session.id,
                *(2 * by_client if session.dropped_tokens else ()),
            ],
        )
        rows = cursor.fetchall()
    return {low: RangeSize(messages[low], messages[high], *sizes) for low, high, *sizes in rows}


def parts_between(session: Session, first: int, last: int) -> QuerySet[Part]:
    parts = session.parts.filter(number__range=(first, min(last, session.part_count)))
    brief = parts.only("session", "number", "kind", "hint", "tokens", "state", "revision")
    return brief.annotate(message_number=F("message__number")).order_by("number")


@require_safe
def difference(request: ConsoleRequest, id: str) -> HttpResponse:
    context_now = next_payload(id)
    picked = select_turn(request, context_now)
    shown = _page_values(request, picked.context) if picked.context else {}
    values = {"tab": "difference", "picked": picked, **shown}
    return render_session_page(request, "session/difference.html", context_now, values)


@require_safe
def stretch(request: ConsoleRequest, id: str, first: int, last: int) -> HttpResponse:
    """The parts in a collapsed range: a fragment for htmx, otherwise a whole page."""
    session = get_session(id)
    at = requested_turn(request, session)
    session_at_turn = session_before(session, at) if at else session
    count = len(range(max(1, first), min(last, session_at_turn.part_count) + 1))
    page = paginate(request, parts_between(session_at_turn, first, last), count)
    statuses = part_statuses(session_at_turn, [part.number for part in page])
    values = {
        "tab": "difference",
        "session": session,
        "at": at,
        "page": page,
        "parts": [(part, statuses[part.number]) for part in page],
    }
    if request.htmx and request.htmx.trigger != "refresh":
        return render(request, "session/stretch.html#parts", values)
    return render_session_page(request, "session/stretch.html", next_payload(id), values)


def _page_values(request: ConsoleRequest, context: PayloadContext) -> dict[str, object]:
    steps = steps_of(context.heap, context.payload)
    page = paginate(request, steps, size=2 * ROWS_PER_PAGE)
    sizes = range_sizes(context.session, [step for step in page if isinstance(step, PartRange)])
    statuses = part_statuses(
        context.session, [s.part.id for s in page if isinstance(s, ShortenedPart)]
    )

    def row(step: DifferenceItem) -> dict[str, object]:
        match step:
            case PartRange():
                return {"stretch": step, "extent": sizes[step.first]}
            case ShortenedPart(message, part):
                stub, run = block(part.placement.stub), statuses[part.id].fate_run
                return {"message": message, "part": part, "shown": stub, "run": run}
            case AddedText(entry, piece):
                return {"role": entry.role, "shown": piece_block(piece)}

    session, present = context.session, (p for p in context.heap.parts.values() if p.present)
    fates: Counter[str] = Counter(
        p.fate for p in present if p.placement.reason not in CLIENT_REASONS
    )
    if session.dropped_tokens:
        dropped = session.parts.filter(reason__in=CLIENT_REASONS, fate_run__lte=session.run_count)
        fates.update(dict(dropped.values_list("reason").annotate(Count("id"))))
    fates[Fate.COLLECTED] = context.heap.cursor.part - fates.total()
    return {
        "page": page,
        "rows": [row(step) for step in page],
        "counts": [(fate, fates[fate]) for fate in (*Fate, *CLIENT_REASONS) if fates[fate]],
        "added": sum(isinstance(step, AddedText) for step in steps),
    }
