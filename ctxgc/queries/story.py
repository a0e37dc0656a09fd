"""The history of one part: the runs and edits that changed it, and the summaries that cover it."""

from dataclasses import dataclass

from django.db.models import Max, Min
from django.db.models.functions import Left

from ctxgc.models import Record, Revision, Run, Session, Span
from ctxgc.models.fields import AnyTextField
from ctxgc.queries.runs import logged_runs
from ctxgc.queries.summaries import summary_lineage
from ctxgc.queries.transcript import PREVIEW_CHARS, TextSlice

MAX_EVENTS = 100
MAX_COVERS = 20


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
    return PartHistory(
        events[:MAX_EVENTS][::-1], len(events) > MAX_EVENTS, _covers(session, number)
    )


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
