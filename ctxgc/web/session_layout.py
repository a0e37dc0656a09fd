"""The layout shared by all pages of a session: header, tabs and budget sidebar."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ctxgc.models import Session
from ctxgc.proxy.traffic import traffic_of
from ctxgc.sessions.log import (
    last_payload_run,
    last_shown_run,
    listed_run_count,
    undo_refusal,
    undoable_run,
)
from ctxgc.sessions.payload import PayloadContext
from ctxgc.sessions.spending import costs_of
from ctxgc.summaries.status import summary_progress
from ctxgc.web import formatting, heap_map, timeline, token_bars
from ctxgc.web.heap_map import read_cells
from ctxgc.web.timeline import read_timeline

MAX_CHILDREN = 100


@dataclass(frozen=True, slots=True)
class Relatives:
    parent: Session | None
    children: list[Session]  # the newest
    more: bool


def relatives_of(session: Session) -> Relatives:
    sessions = Session.objects.only("title", "relation", "branched_after", "message_count")
    children = list(sessions.filter(parent=session).order_by("-created")[: MAX_CHILDREN + 1])
    parent = sessions.get(id=session.parent_id) if session.parent_id else None
    return Relatives(parent, children[:MAX_CHILDREN], len(children) > MAX_CHILDREN)


def render_session_page(
    request: HttpRequest,
    template: str,
    context: PayloadContext,
    values: dict[str, Any],
    status: int = 200,
) -> HttpResponse:
    session, limits = context.session, context.heap.limits
    cells, last = read_cells(session, context.heap), last_payload_run(session)
    undoable = undoable_run(session)
    frame = {
        "session": session,
        "limits": limits,
        "heap_map": heap_map.draw(cells),
        "breakdown": token_bars.payload_bar(context.payload, limits.budget),
        "history": token_bars.history_by_fate(context, cells),
        "payload_messages": len(context.payload.entries),
        "advice": context.advice,
        "concessions": formatting.concession_texts(last),
        "last_run": last_shown_run(session),
        "run_count": listed_run_count(session),
        "progress": summary_progress(session),
        "relatives": relatives_of(session),
        # Lazy, because some pages draw a wider timeline instead.
        "timeline": lambda: timeline.draw(read_timeline(session), timeline.NARROW),
        "costs": costs_of(session),
        "traffic": traffic_of(session),
        "undoable": undoable,
        "undo_refusal": "" if undoable else formatting.as_sentence(undo_refusal(session)),
    }
    return render(request, template, frame | values, status=status)
