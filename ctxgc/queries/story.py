"""All that has happened to one part."""

from dataclasses import dataclass

from django.db.models import F, Max, Min
from django.db.models.functions import Left

from ctxgc.models import Record, Revision, Run, Session, Span
from ctxgc.models.fields import AnyTextField
from ctxgc.queries.runs import logged_runs
from ctxgc.queries.summaries import lineage
from ctxgc.queries.transcript import PREVIEW_CHARS, Excerpt

MOST_EVENTS = 100
MOST_COVERS = 20


@dataclass(frozen=True, slots=True)
class Event:
    run: Run
    record: Record | None  # an edit may leave state and fate as they were
    replaced: Excerpt | None  # the text that it had until this run


@dataclass(frozen=True, slots=True)
class Cover:
    """The characters of a revision that went into a summary version, a memory, or both."""

    summary: int | None
    memory: int | None
    memory_status: str | None
    revision: int
    start: int
    end: int
    current: bool  # the newest summary is that version, or was made from it


@dataclass(frozen=True, slots=True)
class Story:
    events: list[Event]  # oldest first
    cut: bool  # there are older ones
    covers: list[Cover]


def read_story(session: Session, number: int) -> Story:
    part = {"part__session": session, "part__number": number}
    newest = slice(MOST_EVENTS + 1)
    records = Record.objects.filter(**part).defer("stub").order_by("-id")[newest]
    by_run = {record.run_id: record for record in records}
    start = Left("text", PREVIEW_CHARS + 1, output_field=AnyTextField())
    revisions = Revision.objects.filter(**part).order_by("-id").values_list("replaced_by", start)
    texts = {run: Excerpt.of(text, PREVIEW_CHARS) for run, text in revisions[newest]}
    runs = logged_runs(session).filter(id__in=by_run.keys() | texts.keys())
    events = [Event(run, by_run.get(run.id), texts.get(run.id)) for run in runs]
    return Story(events[:MOST_EVENTS][::-1], len(events) > MOST_EVENTS, _covers(session, number))


def _covers(session: Session, number: int) -> list[Cover]:
    spans = Span.objects.filter(part__session=session, part__number=number)
    spans = spans.exclude(end=0, last=False)  # emptied by a purge
    holders = ("summary__number", "memory__number", "memory__status", "revision")
    rows = (
        spans.values("summary", *holders)
        .annotate(least=Min("start"), most=Max("end"), newest=Max("id"))
        .order_by(F("newest").desc())
        .values("summary", *holders, "least", "most")[:MOST_COVERS]
    )
    current = lineage(session.summary) if rows else []
    return [
        Cover(
            summary=row["summary__number"],
            memory=row["memory__number"],
            memory_status=row["memory__status"],
            revision=row["revision"],
            start=row["least"],
            end=row["most"],
            current=row["summary"] in current,
        )
        for row in rows
    ]
