"""What a transcript leaves for a click: a part's story and whole text, and a message's JSON."""

import json

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ctxgc.formats.jsontext import dumps
from ctxgc.models import Session
from ctxgc.queries.heap import policy_of
from ctxgc.queries.lookups import get_session
from ctxgc.queries.story import read_story
from ctxgc.queries.transcript import PREVIEW_CHARS, Excerpt, read_part, read_raw
from ctxgc.web import request as asked
from ctxgc.web.content import content_of
from ctxgc.web.request import Request

STRETCH_CHARS = 100_000
INSPECTED_CHARS = 12_000


@require_safe
def story(request: Request, id: str, number: int) -> HttpResponse:
    """A part in the inspector, or as a page of its own."""
    session = get_session(id)
    part = read_part(session, number, 0, PREVIEW_CHARS)
    values = {
        "session": session,
        "part": part,
        "story": read_story(session, number),
        "expiring": policy_of(session).expire,
        **_json(session, part.message.number, INSPECTED_CHARS),
    }
    return render(request, f"session/story.html{'#part' if request.htmx else ''}", values)


@require_safe
def text(request: Request, id: str, number: int) -> HttpResponse:
    """A stretch of the text from `?start=`, or its `?folded` preview."""
    session, folded = get_session(id), "folded" in request.GET
    start = asked.number(request.GET, "start") or 0
    part = read_part(session, number, start, PREVIEW_CHARS if folded else STRETCH_CHARS)
    content = content_of(part, folded=folded)
    values = {"session": session, "part": part, "content": content, "folded": folded}
    template = "session/_text.html" if request.htmx else "session/text.html"
    return render(request, template, values)


@require_safe
def raw(request: Request, id: str, number: int) -> HttpResponse:
    session = get_session(id)
    values = {"session": session, "number": number, **_json(session, number, STRETCH_CHARS)}
    return render(request, "session/raw.html#raw" if request.htmx else "session/raw.html", values)


@require_safe
def raw_json(request: HttpRequest, id: str, number: int) -> HttpResponse:
    return HttpResponse(read_raw(get_session(id), number).text, content_type="application/json")


def _json(session: Session, message: int, length: int) -> dict[str, object]:
    excerpt, source, reply = (
        read_raw(session, message, length, column) for column in ("raw", "source", "reply")
    )
    return {
        "json": _laid_out(excerpt),
        "cut": excerpt.more,
        "source": source.text and _laid_out(source),
        "source_cut": source.more,
        "reply": reply.text and _laid_out(reply),
        "reply_cut": reply.more,
    }


def _laid_out(excerpt: Excerpt) -> str:
    return excerpt.text if excerpt.more else dumps(json.loads(excerpt.text), indent=2)
