"""Details opened from a transcript: a part's history and full text, and a message's JSON."""

import json
from dataclasses import dataclass, replace

from django.db.models import Max, Min
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ctxgc.formats.jsontext import dumps
from ctxgc.models import Record, Revision, Run, Session, Span
from ctxgc.models.fields import AnyTextField
from ctxgc.sessions.coverage import summary_lineage
from ctxgc.sessions.heap import policy_of
from ctxgc.sessions.log import logged_runs
from ctxgc.sessions.lookups import get_session
from ctxgc.web import params
from ctxgc.web.params import ConsoleRequest
from ctxgc.web.transcript.rendering import render_part
from ctxgc.web.transcript.rows import PREVIEW_CHARS, TextSlice, read_part, read_raw

MAX_EVENTS = 100
MAX_COVERS = 20
TEXT_PAGE_CHARS = 100_000
MAX_INSPECTOR_CHARS = 12_000


@dataclass(frozen=True, slots=True)
class PartEvent:
    run: Run
    record: Record | None  # an edit may leave state and fate as they were
    replaced: TextSlice | None  # the text before this run's edit


@dataclass(frozen=True, slots=True)
class SummarizedRange:
    """The characters of a revision that went into a summary version, a memory, or both."""

    summary: int | None
    memory: int | None
    memory_status: str | None
    revision: int
    start: int
    end: int
    current: bool  # the newest summary is that version, or was made from it


@dataclass(frozen=True, slots=True)
class PartHistory:
    events: list[PartEvent]  # oldest first
    cut: bool  # older events were left out
    cleared: bool  # so were events that have been cleared from the log
    covers: list[SummarizedRange]


def read_part_history(session: Session, number: int) -> PartHistory:
    part = {"part__session": session, "part__number": number}
    newest = slice(MAX_EVENTS + 1)
    records = Record.objects.filter(**part).defer("stub").order_by("-id")[newest]
    by_run = {record.run_id: record for record in records}
    start = Left("text", PREVIEW_CHARS + 1, output_field=AnyTextField())
    revisions = Revision.objects.filter(**part).order_by("-id").values_list("replaced_by", start)
    texts = {run: TextSlice.of(text, PREVIEW_CHARS) for run, text in revisions[newest]}
    runs = logged_runs(session).filter(id__in=by_run.keys() | texts.keys())
    events = [PartEvent(run, by_run.get(run.id), texts.get(run.id)) for run in runs]
    # An earlier text is history, not log, so it stays when its run is cleared.
    shown = [
        replace(event, record=None) if event.run.clearing_id else event
        for event in events[:MAX_EVENTS]
        if event.replaced or not event.run.clearing_id
    ]
    cleared = any(event.run.clearing_id for event in events)
    return PartHistory(shown[::-1], len(events) > MAX_EVENTS, cleared, _covers(session, number))


def _covers(session: Session, number: int) -> list[SummarizedRange]:
    spans = Span.objects.filter(part__session=session, part__number=number)
    spans = spans.exclude(end=0, last=False)  # emptied by a purge
    columns = ("summary", "summary__number", "memory__number", "memory__status", "revision")
    rows = (
        spans.values(*columns)
        .annotate(min_start=Min("start"), max_end=Max("end"), newest=Max("id"))
        .order_by("-newest")
        .values_list(*columns, "min_start", "max_end")[:MAX_COVERS]
    )
    current = summary_lineage(session.summary) if rows else []
    return [
        SummarizedRange(version, memory, status, revision, start, end, current=id in current)
        for id, version, memory, status, revision, start, end in rows
    ]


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
