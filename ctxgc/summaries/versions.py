"""Load a summary's versions, sources and jobs for display."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import F, Max, Min, QuerySet

from ctxgc.models import Call, Job, Memory, Session, Span, Summary
from ctxgc.models.expired import CALL_SUMS, lifetime_totals
from ctxgc.sessions.coverage import summary_lineage
from ctxgc.sessions.lookups import batches

RECENT_JOBS = 8

MessageRange = tuple[int, int]  # the first and the last


@dataclass(frozen=True, slots=True)
class SummarizerUsage:
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float  # of the calls whose price is known
    priced: int


def versions_of(session: Session) -> QuerySet[Summary]:
    """Newest first, and without their text."""
    versions = session.summaries.defer("text", "prompt").order_by("-number")
    return versions.annotate(made_from=F("predecessor__number"))


def memories_of(session: Session) -> QuerySet[Memory]:
    return session.memories.annotate(version=F("summary__number")).order_by("-number")


def recent_jobs(session: Session) -> list[Job]:
    return list(session.jobs.order_by("-id")[:RECENT_JOBS])


def source_ranges(summary: Summary) -> list[MessageRange]:
    """The ranges of messages that this version added to its predecessor."""
    numbers = summary.spans.values_list("part__message__number", flat=True).distinct()
    ranges: list[MessageRange] = []
    for number in sorted(numbers):
        first = ranges.pop()[0] if ranges and ranges[-1][1] == number - 1 else number
        ranges.append((first, number))
    return ranges


def added_ranges(versions: Iterable[Summary]) -> dict[int, MessageRange]:
    """Version id -> the first and last message that this version itself added."""
    spans = Span.objects.filter(summary__in=[version.id for version in versions]).values("summary")
    ends = spans.annotate(first=Min("part__message__number"), end_at=Max("part__message__number"))
    return {id: (first, last) for id, first, last in ends.values_list("summary", "first", "end_at")}


def covered_range(summary: Summary) -> MessageRange | None:
    """The first and last message covered by a version and all its predecessors."""
    # Grouped by version: for one overall MAX, PostgreSQL may scan every session's spans.
    bounds = Span.objects.values("summary").annotate(first=Min("part"), end_at=Max("part"))
    ends = [
        part
        for ids in batches(summary_lineage(summary))
        for pair in bounds.filter(summary__in=ids).values_list("first", "end_at")
        for part in pair
    ]
    parts = summary.session.parts.filter(id__in=(min(ends), max(ends)) if ends else ())
    numbers = sorted(parts.values_list("message__number", flat=True))
    return (numbers[0], numbers[-1]) if numbers else None


def summarizer_usage(session: Session) -> SummarizerUsage:
    """Every answered call, including those whose reply was rejected."""
    calls = Call.objects.filter(job__session=session)
    return SummarizerUsage(*lifetime_totals(session, calls, CALL_SUMS))
