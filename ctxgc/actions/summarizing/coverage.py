"""Keeping track of what the newest summary stands for. For sessions that are locked."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from django.db.models import F, Q, QuerySet

from ctxgc.engine.values import Coverage, Reason, State
from ctxgc.models import Memory, Part, Session, Span, Summary
from ctxgc.queries.lookups import batches
from ctxgc.queries.summaries import lineage


def make_newest(session: Session, summary: Summary | None) -> None:
    """Makes any version the newest. What it does not cover is pending again."""
    session.summary = summary
    session.memories.filter(status=Memory.Status.WAITING).update(status=Memory.Status.DISCARDED)
    session.parts.exclude(coverage=Coverage.NONE, consumed=0).update(
        coverage=Coverage.NONE, consumed=0
    )
    for ids in batches(reversed(lineage(summary))):
        cover(Span.objects.filter(summary__in=ids, revision=F("part__revision")), Coverage.SUMMARY)


def cover(spans: QuerySet[Span], coverage: Coverage) -> None:
    """A part is covered once its last span is; until then, `consumed` says where to go on."""
    reached: defaultdict[int, int] = defaultdict(int)
    for part, end in spans.filter(last=False).values_list("part", "end"):
        reached[part] = max(reached[part], end)
    for part, end in reached.items():
        Part.objects.filter(id=part, consumed__lt=end).update(consumed=end)
    Part.objects.filter(id__in=spans.filter(last=True).values("part")).update(coverage=coverage)


def withdraw(session: Session, changed: Iterable[int]) -> bool:
    """For parts that are edited or about to be pruned: marks what quotes them as stale.

    The newest version that is still sound takes over. True if that is another than before, or
    if the one in the payload is among the stale.
    """
    spans = [
        row
        for batch in batches(changed)
        for row in Span.objects.filter(part__session=session, part__number__in=batch).values_list(
            "summary", "memory__status"
        )
    ]
    stale = mark_stale(session, {summary for summary, _ in spans if summary})
    sound = next((id for id in lineage(session.summary) if id not in stale), None)
    moved = sound != session.summary_id
    if moved or any(status == Memory.Status.WAITING for _, status in spans):
        make_newest(session, session.summaries.filter(id=sound).first() if sound else None)
    shown = session.last_run.summary_id if session.last_run else None
    if shown in stale:
        session.rebuilding = False
    return moved or shown in stale


def review_staleness(session: Session) -> None:
    """After an undo, which may have taken back the prune or the edit that made a version stale."""
    spans = Span.objects.filter(summary__session=session)
    unsound = spans.filter(Q(part__state=State.PRUNED) | ~Q(revision=F("part__revision")))
    session.summaries.update(stale=False)
    purged = session.summaries.filter(purged=True).values_list("id", flat=True)
    mark_stale(session, {*unsound.values_list("summary", flat=True), *purged})


def no_longer_covered(session: Session) -> list[int]:
    """The parts, with their groups, that a summary replaced and the newest does not cover."""
    lost = session.parts.filter(reason=Reason.SUMMARIZED).exclude(coverage=Coverage.SUMMARY)
    return list(
        session.parts.filter(group__in=lost.values("group")).values_list("number", flat=True)
    )


def mark_stale(session: Session, unsound: Collection[int]) -> set[int]:
    """These versions, and those that were made from them."""
    stale: set[int] = set()
    if unsound:
        for id, predecessor in session.summaries.order_by("number").values_list(
            "id", "predecessor"
        ):
            if id in unsound or predecessor in stale:
                stale.add(id)
    for ids in batches(stale):
        session.summaries.filter(id__in=ids).update(stale=True)
    return stale
