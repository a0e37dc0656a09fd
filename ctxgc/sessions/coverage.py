"""Keeping track of what the newest summary stands for. For sessions that are locked."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import dropwhile

from django.db.models import F, Q, QuerySet

from ctxgc.engine.plan import Concession
from ctxgc.engine.values import Coverage, Reason, State
from ctxgc.models import Memory, Part, Run, Session, Span, Summary
from ctxgc.sessions import lookups
from ctxgc.sessions.lookups import batches


def make_newest(session: Session, summary: Summary | None) -> None:
    """Makes any version the newest. What it does not cover is pending again."""
    session.summary = summary
    session.memories.filter(status=Memory.Status.WAITING).update(status=Memory.Status.DISCARDED)
    session.parts.exclude(coverage=Coverage.NONE, consumed=0).update(
        coverage=Coverage.NONE, consumed=0
    )
    for spans in valid_spans(summary):
        cover(spans, Coverage.SUMMARY)


def cover(spans: QuerySet[Span], coverage: Coverage) -> None:
    """A part is covered once its last span is; until then, `consumed` says where to go on."""
    reached: defaultdict[int, int] = defaultdict(int)
    for part, end in spans.filter(last=False).values_list("part", "end"):
        reached[part] = max(reached[part], end)
    for part, end in reached.items():
        Part.objects.filter(id=part, consumed__lt=end).update(consumed=end)
    Part.objects.filter(id__in=spans.filter(last=True).values("part")).update(coverage=coverage)


def withdraw(session: Session, changed: Collection[int]) -> bool:
    """For parts that are edited or about to be pruned: marks what quotes them as stale.

    The newest version that is still sound takes over. True if that is another than before, or
    if the one in the payload is among the stale. A hand-written version is never withdrawn,
    because it could not be made again.
    """
    spans = _holders(session, changed)
    stale = mark_stale(session, {summary for summary, _ in spans if summary}, by_hand_too=False)
    if spans:  # a part that was half summarized starts again
        for batch in batches(changed):
            session.parts.filter(number__in=batch, coverage=Coverage.NONE).update(consumed=0)
    sound = next((id for id in summary_lineage(session.summary) if id not in stale), None)
    moved = sound != session.summary_id
    if moved or any(status == Memory.Status.WAITING for _, status in spans):
        make_newest(session, session.summaries.filter(id=sound).first() if sound else None)
    shown = session.last_run.summary_id if session.last_run else None
    if shown in stale:
        session.rebuilding = False
    return moved or shown in stale


def note_kept_summary(session: Session, run: Run, changed: Collection[int]) -> None:
    """Says so on the run that edited or pruned these parts, if hand-written text covers one."""
    by_hand = set(handwritten_lineage(session.summary))
    if by_hand and any(summary in by_hand for summary, _ in _holders(session, changed)):
        run.concessions = [*run.concessions, Concession.HANDWRITTEN.name]
        run.save(update_fields=["concessions"])


def _holders(session: Session, parts: Collection[int]) -> list[tuple[int | None, str | None]]:
    """For each span of these parts, its summary's id and its memory's status."""
    spans = Span.objects.filter(part__session=session).values_list("summary", "memory__status")
    return [row for batch in batches(parts) for row in spans.filter(part__number__in=batch)]


def review_staleness(session: Session) -> None:
    """After an undo, which may have taken back the prune or the edit that made a version stale."""
    spans = Span.objects.filter(summary__session=session)
    withdrawn = Q(part__state=State.PRUNED) | Q(part__reason=Reason.REPLACED)
    unsound = spans.filter(withdrawn | ~Q(revision=F("part__revision")))
    session.summaries.update(stale=False)
    mark_stale(session, set(unsound.values_list("summary", flat=True)), by_hand_too=False)
    mark_stale(session, set(session.summaries.filter(purged=True).values_list("id", flat=True)))


def no_longer_covered(session: Session) -> list[int]:
    """The parts, with their groups, that a summary replaced and the newest does not cover."""
    lost = session.parts.filter(reason=Reason.SUMMARIZED).exclude(coverage=Coverage.SUMMARY)
    return list(
        session.parts.filter(group__in=lost.values("group")).values_list("number", flat=True)
    )


def mark_stale(session: Session, unsound: Collection[int], *, by_hand_too: bool = True) -> set[int]:
    """These versions, and those that were made from them."""
    stale: set[int] = set()
    if unsound:
        versions = session.summaries.order_by("number")
        if not by_hand_too:
            versions = versions.exclude(source=Summary.Source.MANUAL)
        for id, predecessor in versions.values_list("id", "predecessor"):
            if id in unsound or predecessor in stale:
                stale.add(id)
    for ids in batches(stale):
        session.summaries.filter(id__in=ids).update(stale=True)
    return stale


def summary_lineage(summary: Summary | None) -> list[int]:
    """The ids of a version and of those that it was made from, newest first."""
    if summary is None:
        return []
    versions = Summary.objects.filter(session_id=summary.session_id)
    predecessors = dict(versions.values_list("id", "predecessor"))
    ids = [summary.id]
    while earlier := predecessors[ids[-1]]:
        ids.append(earlier)
    return ids


def handwritten_lineage(summary: Summary | None) -> list[int]:
    """The ids of the newest hand-written version in its lineage, and of all before that."""
    if summary is None:
        return []
    by_hand = Summary.objects.filter(session_id=summary.session_id, source=Summary.Source.MANUAL)
    ids = set(by_hand.values_list("id", flat=True))
    return list(dropwhile(lambda id: id not in ids, summary_lineage(summary))) if ids else []


def valid_spans(summary: Summary | None) -> Iterator[QuerySet[Span]]:
    """The spans of text that a version covers, in batches.

    Editing a part invalidates its spans, unless a hand-written version has taken them over.
    """
    by_hand = set(handwritten_lineage(summary))
    for ids in lookups.batches(reversed(summary_lineage(summary))):
        taken_over = Q(summary__in=by_hand.intersection(ids), last=True)
        yield Span.objects.filter(Q(revision=F("part__revision")) | taken_over, summary__in=ids)
