"""The layout shared by all pages of a session: header, tabs and budget sidebar."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ctxgc.engine.pressure import Health
from ctxgc.queries.costs import costs_of
from ctxgc.queries.heap_map import read_cells
from ctxgc.queries.payload import PayloadContext
from ctxgc.queries.relatives import relatives_of
from ctxgc.queries.runs import last_payload_run, undoable_run
from ctxgc.queries.timeline import read_timeline
from ctxgc.queries.traffic import traffic_of
from ctxgc.web import heap_map, meters, timeline, wording
from ctxgc.web.progress import summary_progress


def render_session_page(
    request: HttpRequest,
    template: str,
    context: PayloadContext,
    values: dict[str, Any],
    status: int = 200,
) -> HttpResponse:
    session, limits = context.session, context.heap.limits
    frame = {
        "session": session,
        "limits": limits,
        "heap_map": heap_map.draw(read_cells(session, context.heap)),
        "breakdown": meters.payload_bar(context.payload, limits.budget),
        "history": meters.history_by_fate(context),
        "payload_messages": len(context.payload.entries),
        "advice": Health(session.health).advice,
        "concessions": wording.concession_texts(last_payload_run(session)),
        "progress": summary_progress(session),
        "relatives": relatives_of(session),
        # Lazy, because some pages draw a wider timeline instead.
        "timeline": lambda: timeline.draw(read_timeline(session), timeline.NARROW),
        "costs": costs_of(session),
        "traffic": traffic_of(session),
        "undoable": undoable_run(session),
    }
    return render(request, template, frame | values, status=status)
