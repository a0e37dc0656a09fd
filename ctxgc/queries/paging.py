"""Cutting a transcript into pages, and finding the page of a message or a part.

Pages are cut by rows and not by messages, since one message may have thousands of blocks.
"""

from dataclasses import dataclass, field

from django.db.models import Max, Min

from ctxgc.errors import NotFound
from ctxgc.models import Part, Session
from ctxgc.queries.compactions import Compaction, compactions
from ctxgc.queries.part_filter import PartFilter, leads
from ctxgc.queries.transcript import ANSWERS, Heading, Row, read_rows

PAGE_ROWS = 25
# A page goes on for up to this many rows, to end with a whole message.
MOST_ROWS = 40


@dataclass(frozen=True, slots=True)
class ShownMessage:
    heading: Heading
    rows: list[Row]
    continued: bool  # its first rows are on an earlier page
    follows: list[Compaction] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Page:
    start: int  # these two are part ids, and the next page starts at `stop`
    stop: int
    messages: list[ShownMessage]
    earlier: bool
    later: bool
    closing: list[Compaction]  # after the last message of the history


@dataclass(frozen=True, slots=True)
class Spot:
    """The row that shows something."""

    message: int
    lead: int
    deep: bool  # a page that starts with its message may end before it


def page_from(session: Session, start: int, wanted: PartFilter) -> Page:
    onward = leads(session, wanted).filter(number__range=(start, session.part_count))
    found = list(onward.order_by("number").values_list("number", "message")[: MOST_ROWS + 1])
    taken = _cut(found)
    stop = taken[-1][0] + 1 if taken else start
    return _page(session, wanted, range(start, stop), taken, later=len(found) > len(taken))


def page_before(session: Session, stop: int, wanted: PartFilter) -> Page:
    rows = leads(session, wanted)
    back = rows.filter(number__lt=min(stop, session.part_count + 1))
    taken = _cut(list(back.order_by("-number").values_list("number", "message")[: MOST_ROWS + 1]))
    if not taken:
        return page_from(session, 1, wanted)
    span = range(taken[-1][0], taken[0][0] + 1)
    return _page(session, wanted, span, taken[::-1], later=rows.filter(number__gte=stop).exists())


def first_part(session: Session, message: int) -> int:
    """The id of a message's first part, or that the next part will get."""
    # Not by MIN, for which PostgreSQL may walk every session's parts in the order of their ids.
    parts = Part.objects.filter(message__session=session, message__number=message)
    return min(parts.values_list("number", flat=True), default=session.part_count + 1)


def locate_message(session: Session, number: int) -> Spot:
    parts = Part.objects.filter(message__session=session, message__number=number)
    # The anchor is with its own parts if it has any, and otherwise with its first result.
    found = parts.aggregate(own=Min("number", filter=~ANSWERS), first=Min("number"))
    if found["first"] is None:
        raise NotFound(f"the session has no message {number}")
    return locate_part(session, found["own"] or found["first"])


def locate_part(session: Session, number: int) -> Spot:
    found = session.parts.filter(number=number).aggregate(
        call=Max("group", filter=ANSWERS), own=Max("number")
    )
    if found["own"] is None:
        raise NotFound(f"the session has no part {number}")
    lead = found["call"] or number
    message = session.parts.values_list("message__number", flat=True).get(number=lead)
    return Spot(message, lead, deep=lead - first_part(session, message) >= PAGE_ROWS)


def _cut(found: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """As many of these (part, message) as make a page."""
    for end in range(PAGE_ROWS, len(found)):
        if found[end][1] != found[end - 1][1]:
            return found[:end]
    return found[:MOST_ROWS]


def _page(
    session: Session, wanted: PartFilter, span: range, taken: list[tuple[int, int]], *, later: bool
) -> Page:
    before = leads(session, wanted).filter(number__lt=span.start).order_by("-number")
    previous = before.values_list("message__number", flat=True).first()
    messages: dict[int, ShownMessage] = {}
    for row in read_rows(session, [number for number, _ in taken]):
        heading = row.lead.message
        message = ShownMessage(heading, [], continued=heading.number == previous)
        messages.setdefault(heading.number, message).rows.append(row)
    closing: list[Compaction] = []
    if messages and session.run_count and not wanted.chosen:
        last = max(messages) - 1 if later else session.message_count
        for event in compactions(session, previous or 0, last):
            after = (shown.follows for number, shown in messages.items() if number > event.after)
            next(after, closing).append(event)
    return Page(span.start, span.stop, [*messages.values()], previous is not None, later, closing)
