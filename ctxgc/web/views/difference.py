"""Compares the history with the next payload, or with an earlier turn's (`?at=`)."""

from collections import Counter

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ctxgc.engine.difference import Added, Shortened, Step, Stretch
from ctxgc.engine.difference import difference as steps_of
from ctxgc.engine.values import Fate
from ctxgc.queries.earlier import session_before, standings
from ctxgc.queries.lookups import get_session
from ctxgc.queries.payload import Context, next_payload
from ctxgc.queries.stretches import extents, parts_between
from ctxgc.web.blocks import block, block_of
from ctxgc.web.frame import render_framed
from ctxgc.web.request import PAGE_ROWS, Request, page_of
from ctxgc.web.turns import pick, turn_of


@require_safe
def difference(request: Request, id: str) -> HttpResponse:
    context_now = next_payload(id)
    picked = pick(request, context_now)
    shown = _page_values(request, picked.context) if picked.context else {}
    values = {"tab": "difference", "picked": picked, **shown}
    return render_framed(request, "session/difference.html", context_now, values)


@require_safe
def stretch(request: Request, id: str, first: int, last: int) -> HttpResponse:
    """The parts in a collapsed range: a fragment for htmx, otherwise a whole page."""
    session = get_session(id)
    at = turn_of(request, session)
    session_at_turn = session_before(session, at) if at else session
    count = len(range(max(1, first), min(last, session_at_turn.part_count) + 1))
    page = page_of(request, parts_between(session_at_turn, first, last), count)
    statuses = standings(session_at_turn, [part.number for part in page])
    values = {
        "tab": "difference",
        "session": session,
        "at": at,
        "page": page,
        "parts": [(part, statuses[part.number]) for part in page],
    }
    if request.htmx and request.htmx.trigger != "refresh":
        return render(request, "session/stretch.html#parts", values)
    return render_framed(request, "session/stretch.html", next_payload(id), values)


def _page_values(request: Request, context: Context) -> dict[str, object]:
    steps = steps_of(context.heap, context.payload)
    page = page_of(request, steps, size=2 * PAGE_ROWS)
    sizes = extents(context.session, [step for step in page if isinstance(step, Stretch)])
    statuses = standings(context.session, [s.part.id for s in page if isinstance(s, Shortened)])

    def row(step: Step) -> dict[str, object]:
        match step:
            case Stretch():
                return {"stretch": step, "extent": sizes[step.first]}
            case Shortened(message, part):
                stub, run = block(part.placement.stub), statuses[part.id].fate_run
                return {"message": message, "part": part, "shown": stub, "run": run}
            case Added(entry, piece):
                return {"role": entry.role, "shown": block_of(piece)}

    fates = Counter(part.fate for part in context.heap.parts.values() if part.present)
    fates[Fate.COLLECTED] = context.heap.cursor.part - fates.total()
    return {
        "page": page,
        "rows": [row(step) for step in page],
        "counts": [(fate, fates[fate]) for fate in Fate if fates[fate]],
        "added": sum(isinstance(step, Added) for step in steps),
    }
