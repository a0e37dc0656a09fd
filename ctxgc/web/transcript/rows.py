"""Load a history for display, as rows with only the start of each text.

A row is a part and, if that is a tool call, its result. So a result is shown with its call's
message and not with its own.
"""

import zlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, TextField, When
from django.db.models.functions import Left, Substr

from ctxgc.engine import values
from ctxgc.engine.expiry import remaining_depth
from ctxgc.engine.values import Fate, Kind, Reason, Role, State
from ctxgc.errors import NotFound
from ctxgc.models import Part, Session
from ctxgc.models.fields import AnyTextField
from ctxgc.sessions.heap import policy_of
from ctxgc.sessions.history import MessageHeading

PREVIEW_CHARS = 3_000
# Tool results that are paired with a call.
IS_PAIRED_RESULT = Q(kind=Kind.TOOL_RESULT, group__lt=F("number"))


@dataclass(frozen=True, slots=True)
class TextSlice:
    """A slice of a text that may be too large to load whole."""

    text: str
    start: int = 0
    more: bool = False

    @classmethod
    def of(cls, text: str, length: int, start: int = 0) -> "TextSlice":
        """Pass at least `length` + 1 characters if there are any: the extra one sets `more`."""
        return cls(text[:length], start, len(text) > length)

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True, slots=True)
class ShownPart:
    message: MessageHeading
    number: int
    group: int
    kind: Kind
    tool: str
    call_id: str
    hint: str
    tokens: int
    revision: int
    state: State
    state_by: str
    state_note: str
    fate: Fate
    reason: Reason
    fate_run: int | None
    dropped: Reason  # why the client no longer sends its message
    stub_tokens: int
    stub: TextSlice
    excerpt: TextSlice
    max_depth: int | None  # the part's own limit, not the policy's
    remaining_depth: int | None  # None if there is no limit, or the part can't expire
    opens_message: bool  # the first result of a message that has no row of its own

    @property
    def answers(self) -> bool:
        return self.kind is Kind.TOOL_RESULT and self.group != self.number


@dataclass(frozen=True, slots=True)
class TranscriptRow:
    parts: list[ShownPart]

    @property
    def lead(self) -> ShownPart:
        return self.parts[0]

    @property
    def stamp(self) -> str:
        """A checksum that changes whenever the row would look different."""
        return f"{zlib.crc32(repr(self.parts).encode()):x}"


def read_rows(session: Session, leads: Collection[int]) -> list[TranscriptRow]:
    """The rows that start with these parts, in order."""
    own = session.parts.filter(number__in=leads).exclude(IS_PAIRED_RESULT)
    calls = own.filter(kind=Kind.TOOL_CALL).values("number")
    answers = session.parts.filter(IS_PAIRED_RESULT, group__in=calls)
    rows = {
        part.number: TranscriptRow([part]) for part in _read_parts(session, own, 0, PREVIEW_CHARS)
    }
    for answer in _read_parts(session, answers, 0, PREVIEW_CHARS):
        if row := rows.get(answer.group):  # a result expires with its call
            row.parts.append(replace(answer, remaining_depth=row.lead.remaining_depth))
    return list(rows.values())


def read_part(session: Session, number: int, start: int, length: int) -> ShownPart:
    for part in _read_parts(session, session.parts.filter(number=number), start, length):
        return part
    raise NotFound(f"the session has no part {number}")


def read_raw(
    session: Session, number: int, length: int | None = None, column: str = "raw"
) -> TextSlice:
    """The JSON text of a message as it was received, or of its source: all of it, or its start."""
    raw = Substr(column, 1, None if length is None else length + 1, output_field=TextField())
    for text in session.messages.filter(number=number).values_list(raw, flat=True):
        return TextSlice(text or "") if length is None else TextSlice.of(text or "", length)
    raise NotFound(f"the session has no message {number}")


_COPIED_COLUMNS = (
    *("number", "group", "tool", "call_id", "hint", "tokens", "revision", "max_depth"),
    *("state_by", "state_note", "stub_tokens", "fate_run"),
)
_ENUM_COLUMNS = ("kind", "state", "fate", "reason")
_HEADING_COLUMNS = ("message__number", "message__role", "message__author", "message__time")


def _read_parts(
    session: Session, parts: QuerySet[Part], start: int, length: int
) -> list[ShownPart]:
    policy = policy_of(session)

    def build(row: Any) -> ShownPart:
        number, role, author, time = (row[name] for name in _HEADING_COLUMNS)
        kind, state, fate = Kind(row["kind"]), State(row["state"]), Fate(row["fate"])
        left = remaining_depth(
            values.Part(kind, tool=row["tool"], max_depth=row["max_depth"]),
            values.Message(Role(role), (), turn=row["message__turn"], task=row["message__task"]),
            session.turn,
            policy,
        )
        can_expire = state is State.AUTO and fate in (Fate.LIVE, Fate.CLIPPED)
        return ShownPart(
            message=MessageHeading(number, Role(role), author, time),
            stub=TextSlice.of(row["stub_start"], PREVIEW_CHARS),
            excerpt=TextSlice.of(row["excerpt"], length, start),
            kind=kind,
            state=state,
            fate=fate,
            reason=Reason(row["reason"]),
            dropped=Reason(row["message__dropped"]),
            remaining_depth=max(0, left) if can_expire and left is not None else None,
            opens_message=row["opens"],
            **{name: row[name] for name in _COPIED_COLUMNS},
        )

    rows = parts.values(
        *(*_COPIED_COLUMNS, *_ENUM_COLUMNS, *_HEADING_COLUMNS, "message__turn", "message__task"),
        "message__dropped",
        excerpt=Substr("text", start + 1, length + 1, output_field=AnyTextField()),
        stub_start=Left("stub", PREVIEW_CHARS + 1, output_field=AnyTextField()),
        opens=_opens_message(),
    )
    # Sorted in Python: with ORDER BY, SQLite scans the whole session by number.
    return sorted(map(build, rows), key=lambda part: part.number)


def _opens_message() -> Case:
    siblings = Part.objects.filter(message=OuterRef("message"))
    placed = siblings.filter(Q(number__lt=OuterRef("number")) | ~IS_PAIRED_RESULT)
    return Case(When(IS_PAIRED_RESULT, then=~Exists(placed)), default=False)
