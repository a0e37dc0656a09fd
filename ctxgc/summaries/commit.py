"""Committing one batch of a summary."""

from collections.abc import Mapping, Sequence

from django.db.models import F, Max

from ctxgc.engine.values import Coverage, Reason, State
from ctxgc.jobs.leases import if_leased, renew_lease
from ctxgc.models import Job, Memory, Session, Span, Summary
from ctxgc.sessions.coverage import cover
from ctxgc.sessions.lookups import BATCH_SIZE, batches
from ctxgc.sessions.writing import writing
from ctxgc.summaries import chunks
from ctxgc.summaries.editing import add_version
from ctxgc.summaries.extractive.summarizer import NAME as EXTRACTIVE
from ctxgc.summaries.steps import BatchStep, MemoryStep, SummaryStep
from ctxgc.summaries.summarizers import Summarizer, SummarizerOutput


def commit_batch(
    job: Job,
    previous: Summary | None,
    step: BatchStep,
    written: SummarizerOutput,
    summarizer: Summarizer,
    usage: Mapping[str, float | None],
) -> bool:
    """Store one batch. Return False, storing nothing, if its sources have changed meanwhile."""
    with writing(job.session_id) as session:
        renew_lease(job)
        taken = [step.chunk] if isinstance(step, MemoryStep) else step.chunks
        spans = _span_rows(session, [span for chunk in taken for span in chunk.spans])
        if spans is None or session.summary != previous:
            return False
        if isinstance(step, MemoryStep):
            memory = _add_memory(session, step.chunk, written.text, summarizer)
            _save_spans(spans, memory=memory, summary=None)
            cover(memory.spans.all(), Coverage.MEMORY)
        elif not _create_version(session, step, spans, written, summarizer, usage):
            return False
        if_leased(job).update(batches_done=F("batches_done") + 1, attempts=1, error="")
        return True


def _span_rows(session: Session, spans: Sequence[chunks.TextSpan]) -> list[Span] | None:
    """Unsaved rows for these spans, or None if a part has changed. A new pin is no change."""
    parts = {
        p.number: p
        for batch in batches({span.part.id for span in spans})
        for p in session.parts.filter(number__in=batch).defer("body", "stub")
    }
    consumed = {number: part.consumed for number, part in parts.items()}
    rows = []
    for span in spans:
        part = parts[span.part.id]
        unchanged = part.text == span.part.text and part.state != State.PRUNED
        if (
            not unchanged
            or part.reason == Reason.REPLACED
            or part.coverage
            or consumed[part.number] != span.start
        ):
            return None
        consumed[part.number] = span.end
        last = span.end == len(part.text)
        rows.append(
            Span(part=part, revision=part.revision, start=span.start, end=span.end, last=last)
        )
    return rows


def _add_memory(session: Session, chunk: chunks.Chunk, text: str, summarizer: Summarizer) -> Memory:
    newest = session.memories.aggregate(number=Max("number"))["number"] or 0
    return session.memories.create(
        number=newest + 1,
        first_message=chunk.spans[0].message.id,
        last_message=chunk.spans[-1].message.id,
        source_tokens=chunk.tokens,
        tokens=summarizer.meter.count(text) + 1,
        text=text,
    )


def _create_version(
    session: Session,
    step: SummaryStep,
    spans: list[Span],
    written: SummarizerOutput,
    summarizer: Summarizer,
    usage: Mapping[str, float | None],
) -> bool:
    memories = session.memories.filter(number__in=[memory.number for memory in step.memories])
    if memories.exclude(status=Memory.Status.WAITING).exists():
        return False
    source = Summary.Source.EXTRACTIVE if summarizer.name == EXTRACTIVE else Summary.Source.MODEL
    summary = add_version(
        session, written.text, source, summarizer.name, prompt=written.prompt, **usage
    )
    _save_spans(spans, memory=None, summary=summary)
    Span.objects.filter(memory__in=memories).update(summary=summary)
    memories.update(status=Memory.Status.FOLDED, summary=summary)
    cover(summary.spans.all(), Coverage.SUMMARY)
    return True


def _save_spans(spans: list[Span], memory: Memory | None, summary: Summary | None) -> None:
    for span in spans:
        span.memory, span.summary = memory, summary
    Span.objects.bulk_create(spans, batch_size=BATCH_SIZE)
