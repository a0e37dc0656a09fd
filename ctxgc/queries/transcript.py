"""A history as people read it: a page at a time, and only the start of each text.

A result is shown under its call, so it is on the page of its call's message and not of its own.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from django.db.models import Count, QuerySet, TextField
from django.db.models.functions import Left, Substr

from ctxgc.engine.values import Fate, Kind, Reason, Role, State
from ctxgc.errors import NotFound
from ctxgc.models import Part, Record, Session
from ctxgc.models.fields import AnyTextField

PAGE_PARTS = 40
PREVIEW_CHARS = 3_000


@dataclass(frozen=True, slots=True)
class Excerpt:
    """A stretch of a text that may be too large to read whole."""

    text: str
    start: int = 0
    more: bool = False

    @classmethod
    def of(cls, text: str, length: int, start: int = 0) -> "Excerpt":
        """`text` was read with at least a character to spare, which tells whether it goes on."""
        return cls(text[:length], start, len(text) > length)

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True, slots=True)
class Heading:
    """A message without its parts."""

    number: int
    role: Role
    author: str
    time: datetime


@dataclass(frozen=True, slots=True)
class ShownPart:
    message: Heading
    number: int
    group: int
    kind: Kind
    tool: str
    hint: str
    tokens: int
    revision: int
    state: State
    state_by: str
    state_note: str
    fate: Fate
    reason: Reason
    fate_run: int | None
    stub_tokens: int
    stub: Excerpt
    excerpt: Excerpt
    opens_message: bool = False  # its message has no other place in the transcript


@dataclass(frozen=True, slots=True)
class ShownMessage:
    """A message's own parts, each with the results that answer it."""

    heading: Heading
    groups: list[list[ShownPart]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Page:
    first: int
    last: int
    messages: list[ShownMessage]


def page_from(session: Session, first: int) -> Page:
    first = max(1, min(first, session.message_count))
    return _page(session, range(first, min(first + PAGE_PARTS, session.message_count + 1)))


def page_before(session: Session, following: int) -> Page:
    last = min(max(1, following - 1), session.message_count)
    return _page(session, range(last, max(0, last - PAGE_PARTS), -1))


def read_messages(session: Session, numbers: Collection[int]) -> list[ShownMessage]:
    own = Part.objects.filter(message__session=session, message__number__in=numbers)
    parts = _shown(session.parts.filter(group__in=own.values("number")), 0, PREVIEW_CHARS)
    placed = {part.message.number for part in parts if not _answers(part)}
    messages: dict[int, ShownMessage] = {}
    groups: dict[int, list[ShownPart]] = {}
    for part in parts:
        heading = part.message
        if _answers(part):
            groups[part.group].append(replace(part, opens_message=heading.number not in placed))
            placed.add(heading.number)
        else:
            groups[part.number] = [part]
            message = messages.setdefault(heading.number, ShownMessage(heading))
            message.groups.append(groups[part.number])
    return list(messages.values())


def changed_messages(session: Session, since: int, first: int, last: int) -> list[int]:
    """Those of messages `first` to `last` that show a part which a run after `since` changed."""
    records = Record.objects.filter(run__session=session, run__number__gt=since)
    leads = session.parts.filter(number__in=records.values("part__group"))
    shown = leads.filter(message__number__gte=first, message__number__lte=last)
    return list(shown.values_list("message__number", flat=True).distinct())


def locate_message(session: Session, number: int) -> int:
    """The first message of a page that shows this one."""
    parts = Part.objects.filter(message__session=session, message__number=number)
    # Its own parts come before its results: the anchor is with them, if it has any.
    groups = sorted(parts.values_list("number", "group"), key=lambda p: (p[0] != p[1], p[0]))
    if not groups:
        raise NotFound(f"the session has no message {number}")
    return locate_part(session, groups[0][1])


def locate_part(session: Session, number: int) -> int:
    """The first message of a page that shows this part."""
    lead = session.parts.filter(number__in=session.parts.filter(number=number).values("group"))
    for message in lead.values_list("message__number", flat=True):
        return message
    raise NotFound(f"the session has no part {number}")


def read_part(session: Session, number: int, start: int, length: int) -> ShownPart:
    for part in _shown(session.parts.filter(number=number), start, length):
        return part
    raise NotFound(f"the session has no part {number}")


def read_raw(session: Session, number: int, length: int | None = None) -> Excerpt:
    """The JSON text of a message as it was received: all of it, or its start."""
    raw = Substr("raw", 1, None if length is None else length + 1, output_field=TextField())
    for text in session.messages.filter(number=number).values_list(raw, flat=True):
        return Excerpt(text) if length is None else Excerpt.of(text, length)
    raise NotFound(f"the session has no message {number}")


def _page(session: Session, candidates: Iterable[int]) -> Page:
    """As many whole messages as make a page, taken in this order."""
    messages = session.messages.filter(number__in=candidates)
    sizes = dict(messages.values("number").annotate(n=Count("parts")).values_list("number", "n"))
    numbers, room = [], PAGE_PARTS
    for number in candidates:
        if room > 0:
            numbers.append(number)
            room -= sizes[number]
    return Page(min(numbers, default=1), max(numbers, default=0), read_messages(session, numbers))


def _answers(part: ShownPart) -> bool:
    return part.kind is Kind.TOOL_RESULT and part.group != part.number


_PLAIN = (
    *("number", "group", "tool", "hint", "tokens", "revision"),
    *("state_by", "state_note", "fate_run", "stub_tokens"),
)
_ENUMS = ("kind", "state", "fate", "reason")
_HEADING = ("message__number", "message__role", "message__author", "message__time")


def _shown(parts: QuerySet[Part], start: int, length: int) -> list[ShownPart]:
    def shown(row: Any) -> ShownPart:
        number, role, author, time = (row[name] for name in _HEADING)
        return ShownPart(
            message=Heading(number, Role(role), author, time),
            stub=Excerpt.of(row["stub_start"], PREVIEW_CHARS),
            excerpt=Excerpt.of(row["excerpt"], length, start),
            kind=Kind(row["kind"]),
            state=State(row["state"]),
            fate=Fate(row["fate"]),
            reason=Reason(row["reason"]),
            **{name: row[name] for name in _PLAIN},
        )

    rows = parts.values(
        *(*_PLAIN, *_ENUMS, *_HEADING),
        excerpt=Substr("text", start + 1, length + 1, output_field=AnyTextField()),
        stub_start=Left("stub", PREVIEW_CHARS + 1, output_field=AnyTextField()),
    )
    # Sorted here: asked for an order, SQLite walks the whole session by number.
    return sorted(map(shown, rows), key=lambda part: part.number)
