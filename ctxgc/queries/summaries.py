"""Summaries, memories, and what is yet to go into them."""

from collections.abc import Iterator

from django.db.models import QuerySet

from ctxgc.engine import batches, chunks
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Coverage, Fate, State
from ctxgc.engine.voices import voices
from ctxgc.errors import NotFound
from ctxgc.models import Job, Memory, Part, Session, Summary
from ctxgc.models.history import INSTRUCTING
from ctxgc.models.leased import ACTIVE
from ctxgc.queries.heap import policy_of, whole_messages

PAGE = 60


def get_summary(session: Session, number: int) -> Summary:
    if summary := session.summaries.filter(number=min(max(number, 0), 2**31 - 1)).first():
        return summary
    raise NotFound(f"the session's summary has no version {number}")


def lineage(summary: Summary | None) -> list[int]:
    """The ids of a version and of those that it was made from, newest first."""
    if summary is None:
        return []
    before = dict(
        Summary.objects.filter(session_id=summary.session_id).values_list("id", "predecessor")
    )
    ids = [summary.id]
    while earlier := before[ids[-1]]:
        ids.append(earlier)
    return ids


def active_job(session: Session, kind: Job.Kind = Job.Kind.SUMMARY) -> Job | None:
    return session.jobs.filter(kind=kind, status__in=ACTIVE).first()


def waiting_memories(session: Session, most: int | None = None) -> list[batches.Memory]:
    rows = session.memories.filter(status=Memory.Status.WAITING).order_by("number")[:most]
    return [
        batches.Memory(*row)
        for row in rows.values_list("number", "text", "tokens", "source_tokens")
    ]


def in_scope(session: Session, job: Job) -> QuerySet[Part]:
    """Unless asked for, a summary under `tracing` is only of what the sweep has taken out."""
    parts = session.parts.filter(
        coverage=Coverage.NONE, state=State.AUTO, number__range=(job.first_part, job.last_part)
    )
    if job.trigger != Trigger.MANUAL and not policy_of(session).replaces:
        parts = parts.filter(fate__in=(Fate.MASKED, Fate.COLLECTED))
    return parts.exclude(message__role__in=INSTRUCTING).exclude(message__task=True)


def pending_spans(parts: QuerySet[Part], roots: frozenset[int]) -> Iterator[chunks.Span]:
    """What is left to summarize of these parts, oldest first, read a page at a time."""
    after = 0
    while page := dict(
        parts.filter(number__gt=after).order_by("number").values_list("number", "consumed")[:PAGE]
    ):
        after = max(page)
        messages = whole_messages(parts.filter(number__in=page.keys() - roots))
        voice = voices(messages)
        for message in messages:
            for part in message.parts:
                yield chunks.Span(message, part, voice[part.id], page[part.id], len(part.text))
