"""Cutting a transcript into pages, and finding the page of a message or a part.

Pages are cut by rows and not by messages, since one message may have thousands of blocks.
"""

from dataclasses import dataclass, field

from django.db.models import Max, Min
from django.db.models.functions import Left

from ctxgc.errors import NotFound
from ctxgc.models import Part, Run, Session
from ctxgc.models.fields import AnyTextField
from ctxgc.sessions.history import MessageHeading
from ctxgc.web.transcript.part_filter import PartFilter, matching_row_starts
from ctxgc.web.transcript.rows import IS_PAIRED_RESULT, PREVIEW_CHARS, TranscriptRow, read_rows

MAX_PER_PAGE = 50
PAGE_ROWS = 25
# A page may grow to this many rows so that it ends with a whole message.
MAX_PAGE_ROWS = 40


@dataclass(frozen=True, slots=True)
class Compaction:
    run: int
    after: int
    text: str
    records: int  # an imported file's compaction has none, since it drops nothing


def compactions_between(session: Session, first: int, last: int) -> list[Compaction]:
    """The compactions that directly follow any of the messages `first` to `last`."""
    runs = session.runs.filter(kind=Run.Kind.COMPACTION, at_message__range=(first, last))
    start = Left("note", PREVIEW_CHARS + 1, output_field=AnyTextField())
    rows = runs.order_by("number").values_list("number", "at_message", start, "record_count")
    return [Compaction(*row) for row in rows[:MAX_PER_PAGE]]


@dataclass(frozen=True, slots=True)
class ShownMessage:
    heading: MessageHeading
    rows: list[TranscriptRow]
    continued: bool  # its first rows are on an earlier page
    follows: list[Compaction] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class TranscriptPage:
    start: int  # these two are part ids, and the next page starts at `stop`
    stop: int
    messages: list[ShownMessage]
    earlier: bool
    later: bool
    closing: list[Compaction]  # after the last message of the history


@dataclass(frozen=True, slots=True)
class RowLocation:
    """The transcript row in which a message or a part is shown."""

    message: int
    lead: int
    deep: bool  # the row may be beyond the first page of its message


def page_from(session: Session, start: int, filters: PartFilter) -> TranscriptPage:
    onward = matching_row_starts(session, filters).filter(number__range=(start, session.part_count))
    found = list(onward.order_by("number").values_list("number", "message")[: MAX_PAGE_ROWS + 1])
    taken = _take_page(found)
    stop = taken[-1][0] + 1 if taken else start
    return _build_page(session, filters, range(start, stop), taken, later=len(found) > len(taken))


def page_before(session: Session, stop: int, filters: PartFilter) -> TranscriptPage:
    rows = matching_row_starts(session, filters)
    back = rows.filter(number__lt=min(stop, session.part_count + 1))
    found = list(back.order_by("-number").values_list("number", "message")[: MAX_PAGE_ROWS + 1])
    taken = _take_page(found)
    if not taken:
        return page_from(session, 1, filters)
    span = range(taken[-1][0], taken[0][0] + 1)
    return _build_page(
        session, filters, span, taken[::-1], later=rows.filter(number__gte=stop).exists()
    )


def first_part(session: Session, message: int) -> int:
    """The id of a message's first part, or that the next part will get."""
    # Not SQL's MIN, for which PostgreSQL may scan the parts of every session in id order.
    parts = Part.objects.filter(message__session=session, message__number=message)
    return min(parts.values_list("number", flat=True), default=session.part_count + 1)


def locate_message(session: Session, number: int) -> RowLocation:
    parts = Part.objects.filter(message__session=session, message__number=number)
    # Link to the message's first part that has its own row, or else to its first tool result.
    found = parts.aggregate(own=Min("number", filter=~IS_PAIRED_RESULT), first=Min("number"))
    if found["first"] is None:
        raise NotFound(f"the session has no message {number}")
    return locate_part(session, found["own"] or found["first"])


def locate_part(session: Session, number: int) -> RowLocation:
    found = session.parts.filter(number=number).aggregate(
        call=Max("group", filter=IS_PAIRED_RESULT), own=Max("number")
    )
    if found["own"] is None:
        raise NotFound(f"the session has no part {number}")
    lead = found["call"] or number
    message = session.parts.values_list("message__number", flat=True).get(number=lead)
    return RowLocation(message, lead, deep=lead - first_part(session, message) >= PAGE_ROWS)


def _take_page(found: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Take one page from these (part, message) pairs, ending at a message's end if possible."""
    for end in range(PAGE_ROWS, len(found)):
        if found[end][1] != found[end - 1][1]:
            return found[:end]
    return found[:MAX_PAGE_ROWS]


def _build_page(
    session: Session, filters: PartFilter, span: range, taken: list[tuple[int, int]], *, later: bool
) -> TranscriptPage:
    before = matching_row_starts(session, filters).filter(number__lt=span.start).order_by("-number")
    previous = before.values_list("message__number", flat=True).first()
    messages: dict[int, ShownMessage] = {}
    for row in read_rows(session, [number for number, _ in taken]):
        heading = row.lead.message
        message = ShownMessage(heading, [], continued=heading.number == previous)
        messages.setdefault(heading.number, message).rows.append(row)
    closing: list[Compaction] = []
    if messages and session.run_count and not filters.chosen:
        last = max(messages) - 1 if later else session.message_count
        for event in compactions_between(session, previous or 0, last):
            after = (shown.follows for number, shown in messages.items() if number > event.after)
            next(after, closing).append(event)
    return TranscriptPage(
        span.start, span.stop, [*messages.values()], previous is not None, later, closing
    )
