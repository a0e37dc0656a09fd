"""Folds each stretch of messages that the client no longer sends into one line.

A stretch may be far longer than a page. The page then spans all of it, and holds only some rows.
"""

from dataclasses import dataclass, field, replace
from itertools import pairwise

from django.db.models import Case, Count, Max, Min, Value, When

from ctxgc.engine.values import Fate
from ctxgc.models import Run, Session
from ctxgc.web.transcript.paging import (
    ShownMessage,
    TranscriptPage,
    compactions_between,
    first_part,
)
from ctxgc.web.transcript.rows import IS_PAIRED_RESULT


@dataclass(slots=True)
class Fold:
    first: int  # messages
    last: int
    counts: dict[str, int] = field(default_factory=dict)  # by `Message.dropped`
    first_run: int = 0
    last_run: int = 0


@dataclass(slots=True)
class Section:
    """One message in plain sight, or the loaded messages of a fold."""

    messages: list[ShownMessage]
    fold: Fold | None = None
    span: range = range(0)  # the parts that start a fold's rows, loaded or not

    @property
    def start(self) -> int:
        return self.messages[0].rows[0].lead.number

    @property
    def stop(self) -> int:
        return self.messages[-1].rows[-1].lead.number + 1

    @property
    def earlier(self) -> bool:
        return self.span.start < self.start

    @property
    def later(self) -> bool:
        return self.stop < self.span.stop


def fold_page(
    session: Session, page: TranscriptPage, growing: str | None
) -> tuple[TranscriptPage, list[Section]]:
    """Folds an unfiltered page. It grows to span whole stretches, but not over what is shown."""
    sections: list[Section] = []
    for message in page.messages:
        number, open_fold = message.heading.number, sections[-1].fold if sections else None
        if open_fold and _is_dropped(message) and not message.follows:
            sections[-1].messages.append(message)
            continue
        if open_fold:
            open_fold.last = number - 1
        sections.append(Section([message], Fold(number, number) if _is_dropped(message) else None))
    for section in sections:
        section.span = range(section.start, section.stop)
    if not (folds := [section.fold for section in sections if section.fold]):
        return page, sections
    leads = session.parts.exclude(IS_PAIRED_RESULT).order_by("number")
    head, tail = sections[0], sections[-1]
    if head.fold and page.earlier and growing != "later":
        first = first_part(session, _stretch_around(session, head.fold.first).start)
        start, number = leads.filter(number__gte=min(first, page.start)).values_list(
            "number", "message__number"
        )[0]
        if start < page.start:
            before = leads.filter(number__lt=start).values_list("message__number", flat=True).last()
            head.messages[0].follows[:] = compactions_between(session, before or 0, number - 1)
            head.fold.first, head.span = number, range(start, head.stop)
            page = replace(page, start=start, earlier=before is not None)
    if tail.fold:
        number = tail.messages[-1].heading.number
        end = first_part(session, after := _stretch_around(session, number).stop)
        tail.fold.last = max(number, after - 1)
        if page.later and growing != "earlier" and end > page.stop:
            stop = leads.filter(number__lt=end).values_list("number", flat=True).reverse()[0] + 1
            tail.span = range(tail.span.start, stop)
            page = replace(page, stop=stop, later=leads.filter(number__gte=stop).exists())
    _describe(session, folds)
    return page, sections


def _is_dropped(message: ShownMessage) -> bool:
    """Whether its client has dropped it, and no pin has brought any of it back."""
    return all(row.lead.dropped and row.lead.fate is Fate.COLLECTED for row in message.rows)


def _stretch_around(session: Session, message: int) -> range:
    """The messages that fold with this one. A compaction ends a stretch, to stay in sight."""
    own = session.messages.filter(number=message).values_list("parts__number", flat=True)
    part = max(own)
    leads = session.parts.exclude(IS_PAIRED_RESULT).values_list("message__number", flat=True)
    shown = leads.exclude(message__dropped_run__gt=0, fate=Fate.COLLECTED)
    before = shown.filter(number__lte=part).order_by("-number").first() or 0
    after = shown.filter(number__gt=part).order_by("number").first() or session.message_count + 1
    compactions = session.runs.filter(kind=Run.Kind.COMPACTION, at_message__range=(before, after))
    ends = list(compactions.values_list("at_message", flat=True))
    return range(
        max([before, *(at for at in ends if at < message)]) + 1,
        min([after, *(at + 1 for at in ends if at >= message)]),
    )


def _describe(session: Session, folds: list[Fold]) -> None:
    """Narrows each to its dropped messages, and fills in their counts and runs, in one query."""
    index = Case(*(When(number__lte=fold.last, then=Value(n)) for n, fold in enumerate(folds)))
    messages = session.messages.filter(number__range=(folds[0].first, folds[-1].last))
    for before, after in pairwise(folds):
        messages = messages.exclude(number__range=(before.last + 1, after.first - 1))
    rows = (
        messages.exclude(dropped="")
        .values_list(index, "dropped")
        .annotate(Count("id"), Max("number"), Min("dropped_run"), Max("dropped_run"))
        .order_by("-dropped")
    )
    for n, reason, count, last, first_run, last_run in rows:
        fold = folds[n]
        fold.last = max(last, fold.last) if fold.counts else last
        fold.counts[reason] = count
        fold.first_run = min(first_run, fold.first_run or first_run)
        fold.last_run = max(last_run, fold.last_run)
