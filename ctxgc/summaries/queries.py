"""Read summaries, memories and the parts that are still to be summarized."""

from collections.abc import Iterator, Sequence

from django.db.models import F, Q, QuerySet

from ctxgc.engine.keep.authorship import voices_by_part
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Coverage, Fate, Reason, State
from ctxgc.errors import NotFound
from ctxgc.models import Job, Memory, Part, Session, Span, Summary
from ctxgc.models.history import SYSTEM_ROLES
from ctxgc.models.leased import ACTIVE_STATUSES
from ctxgc.sessions import lookups
from ctxgc.sessions.coverage import handwritten_lineage
from ctxgc.sessions.heap import load_messages, policy_of
from ctxgc.summaries import chunks, steps

PARTS_PER_PAGE = 60


def get_summary(session: Session, number: int) -> Summary:
    if summary := session.summaries.filter(number=min(max(number, 0), 2**31 - 1)).first():
        return summary
    raise NotFound(f"the session's summary has no version {number}")


def changed_since_written(summary: Summary | None) -> list[int]:
    """The messages that were edited or pruned after a hand-written summary covered them."""
    if not (by_hand := handwritten_lineage(summary)):
        return []
    written = Summary.objects.values_list("created", flat=True).get(id=by_hand[0])
    edited = ~Q(revision=F("part__revision")) & Q(part__revisions__replaced_by__time__gt=written)
    pruned = Q(
        part__state=State.PRUNED,
        part__records__new_state=State.PRUNED,
        part__records__state__in=(State.AUTO, State.PINNED),
        part__records__run__time__gt=written,
    )
    spans = (
        Span.objects.filter(change, summary__in=ids)
        for ids in lookups.batches(by_hand)
        for change in (edited, pruned)
    )
    return sorted({n for s in spans for n in s.values_list("part__message__number", flat=True)})


def active_job(session: Session, kind: Job.Kind = Job.Kind.SUMMARY) -> Job | None:
    return session.jobs.filter(kind=kind, status__in=ACTIVE_STATUSES).first()


def waiting_memories(session: Session, limit: int | None = None) -> list[steps.MemoryText]:
    rows = session.memories.filter(status=Memory.Status.WAITING).order_by("number")[:limit]
    values = rows.values_list("number", "text", "tokens", "source_tokens")
    return [steps.MemoryText(*row) for row in values]


def memory_spans(
    session: Session, memories: Sequence[steps.MemoryText]
) -> Iterator[chunks.TextSpan]:
    """The spans that these memories were made from, oldest first."""
    numbers = [memory.number for memory in memories]
    spans = Span.objects.filter(memory__session=session, memory__number__in=numbers)
    messages = load_messages(session.parts.filter(id__in=spans.values("part")))
    parts = {part.id: (message, part) for message in messages for part in message.parts}
    authors = voices_by_part(messages)
    rows = spans.order_by("part__number", "start").values_list("part__number", "start", "end")
    return (
        chunks.TextSpan(*parts[id], authors[id], start, end)
        for id, start, end in rows
        if id in parts
    )


def parts_to_summarize(session: Session, job: Job) -> QuerySet[Part]:
    """The parts a job may summarize. Under `tracing`, automatic jobs take only removed parts."""
    parts = session.parts.filter(
        coverage=Coverage.NONE, state=State.AUTO, number__range=(job.first_part, job.last_part)
    )
    if job.trigger != Trigger.MANUAL and not policy_of(session).replaces_with_summary:
        parts = parts.filter(fate__in=(Fate.MASKED, Fate.COLLECTED))
    parts = parts.exclude(reason=Reason.REPLACED)
    return parts.exclude(message__role__in=SYSTEM_ROLES).exclude(message__task=True)


def pending_spans(parts: QuerySet[Part], roots: frozenset[int]) -> Iterator[chunks.TextSpan]:
    """What is left to summarize of these parts, oldest first, read a page at a time."""
    after, rows = 0, parts.order_by("number").values_list("number", "consumed")
    while page := dict(rows.filter(number__gt=after)[:PARTS_PER_PAGE]):
        after = max(page)
        messages = load_messages(parts.filter(number__in=page.keys() - roots))
        authors = voices_by_part(messages)
        for message in messages:
            for part in message.parts:
                yield chunks.TextSpan(
                    message, part, authors[part.id], page[part.id], len(part.text)
                )


def summary_is_failing() -> Q:
    """A filter for the sessions whose last job failed, or whose job is retrying."""
    retrying = Job.objects.filter(status__in=ACTIVE_STATUSES).exclude(error="")
    return Q(summary_failures__gt=0) | Q(id__in=retrying.values("session"))
