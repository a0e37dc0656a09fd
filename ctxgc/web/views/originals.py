"""Details opened from a transcript: a part's history and full text, and a message's JSON."""

import json

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ctxgc.formats.jsontext import dumps
from ctxgc.models import Session
from ctxgc.queries.heap import policy_of
from ctxgc.queries.lookups import get_session
from ctxgc.queries.story import read_part_history
from ctxgc.queries.transcript import PREVIEW_CHARS, TextSlice, read_part, read_raw
from ctxgc.web import request as params
from ctxgc.web.content import render_part
from ctxgc.web.request import ConsoleRequest

TEXT_PAGE_CHARS = 100_000
MAX_INSPECTOR_CHARS = 12_000


@require_safe
def story(request: ConsoleRequest, id: str, number: int) -> HttpResponse:
    """A part in the inspector, or as a page of its own."""
    session = get_session(id)
    part = read_part(session, number, 0, PREVIEW_CHARS)
    values = {
        "session": session,
        "part": part,
        "story": read_part_history(session, number),
        "expiring": policy_of(session).expire,
        **_raw_json(session, part.message.number, MAX_INSPECTOR_CHARS),
    }
    return render(request, f"session/story.html{'#part' if request.htmx else ''}", values)


@require_safe
def text(request: ConsoleRequest, id: str, number: int) -> HttpResponse:
    """A slice of the part's text from `?start=`, or its short preview with `?folded`."""
    session, folded = get_session(id), "folded" in request.GET
    start = params.int_param(request.GET, "start") or 0
    part = read_part(session, number, start, PREVIEW_CHARS if folded else TEXT_PAGE_CHARS)
    content = render_part(part, folded=folded)
    values = {"session": session, "part": part, "content": content, "folded": folded}
    template = "session/_text.html" if request.htmx else "session/text.html"
    return render(request, template, values)


@require_safe
def raw(request: ConsoleRequest, id: str, number: int) -> HttpResponse:
    session = get_session(id)
    values = {"session": session, "number": number, **_raw_json(session, number, TEXT_PAGE_CHARS)}
    return render(request, "session/raw.html#raw" if request.htmx else "session/raw.html", values)


@require_safe
def raw_json(request: HttpRequest, id: str, number: int) -> HttpResponse:
    return HttpResponse(read_raw(get_session(id), number).text, content_type="application/json")


def _raw_json(session: Session, message: int, length: int) -> dict[str, object]:
    excerpt, source, reply = (
        read_raw(session, message, length, column) for column in ("raw", "source", "reply")
    )
    return {
        "json": _pretty_json(excerpt),
        "cut": excerpt.more,
        "source": source.text and _pretty_json(source),
        "source_cut": source.more,
        "reply": reply.text and _pretty_json(reply),
        "reply_cut": reply.more,
    }


def _pretty_json(excerpt: TextSlice) -> str:
    return excerpt.text if excerpt.more else dumps(json.loads(excerpt.text), indent=2)
