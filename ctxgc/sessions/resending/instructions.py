"""System text in a resent history. It is outside the hashes, so a change to it is a revision."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from django.db.models import QuerySet

from ctxgc.django_internals.prepared import PreparedQuery, QueryArgument
from ctxgc.engine.values import PURGED_MARK, Kind
from ctxgc.formats.alignment import SystemMessage, pair_system_messages
from ctxgc.formats.resent import role_of, system_message_shape
from ctxgc.formats.values import Json, ReceivedMessage
from ctxgc.models import Message, Part, Revision, Run, Session
from ctxgc.models.history import SYSTEM_ROLES
from ctxgc.sessions.edit import revise
from ctxgc.sessions.heap import current_messages
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.resending.request import Resent
from ctxgc.sessions.runs import Cause

RESENT = "The source changed its system text"

_DATE = re.compile(
    r"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}T?"
    r"|(?:\d{1,2}\w{0,2} )?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.? "
    r"\d{1,4}(?:st|nd|rd|th)?(?:,? \d{4})?)|\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?",
    re.IGNORECASE,
)


class _TextPart(NamedTuple):
    number: int
    id: int  # of its row
    revision: int
    text: str


def pair_system_text(
    session: Session, resent: Resent, after: Mapping[int, int], ids: Sequence[int | None]
) -> dict[int, int]:
    """By position, the id of each system message that the session has.

    `after` has the message that each stored one follows, and `ids` the other messages' pairs.
    """
    if not (after and resent.system_messages):
        return {}
    found = _raw_rows(session.id, min(after), max(after))
    raws = {id: {**raw, "role": role} for id, role, raw in found if id in after}
    ours, theirs = _shapes(session, raws, {at: r.raw for at, r in resent.system_messages.items()})
    # With one on each side, its text makes no difference.
    parts = _text_parts(session, after) if len(ours) + len(theirs) > 2 else defaultdict(list)
    stored = [SystemMessage(id, ours[id], _sent_text(parts[id]), after[id]) for id in after]
    sent: list[SystemMessage] = []
    before: int | None = 0
    for at, id in enumerate(ids):
        if received := resent.system_messages.get(at):
            text = "".join(_texts(received)) if parts else ""
            sent.append(SystemMessage(at, theirs[at], text, before))
        else:
            before = id
    return pair_system_messages(stored, sent)


def _shapes(
    session: Session, stored: dict[int, Json], sent: dict[int, Json]
) -> list[dict[int, str]]:
    """A purge may have changed a stored shape, and has to hold."""
    ours, theirs = (
        {id: system_message_shape(raw) for id, raw in side.items()} for side in (stored, sent)
    )
    if set(ours.values()) == set(theirs.values()):
        return [ours, theirs]
    screen = hooks.screen(session.id)
    if screen.bans_parts:
        return [{id: role_of(raw) for id, raw in side.items()} for side in (stored, sent)]
    return [ours, {id: system_message_shape(screen.scrub_data(raw)) for id, raw in sent.items()}]


def _text_parts(session: Session, ids: Collection[int]) -> defaultdict[int, list[_TextPart]]:
    """By system message."""
    found = defaultdict(list)
    for message, *part in sorted(_text_rows(session.id, min(ids), max(ids))) if ids else ():
        if message in ids:
            found[message].append(_TextPart(*part))
    return found


def _system_messages(session: Any, first: Any, last: Any) -> QuerySet[Message]:
    rows = Message.objects.filter(session=session, number__gte=first, number__lte=last)
    return rows.filter(role__in=SYSTEM_ROLES)


@PreparedQuery
def _raw_rows(session: QueryArgument, first: QueryArgument, last: QueryArgument) -> QuerySet[Any]:
    return _system_messages(session, first, last).values_list("number", "role", "raw")


@PreparedQuery
def _text_rows(session: QueryArgument, first: QueryArgument, last: QueryArgument) -> QuerySet[Any]:
    parts = Part.objects.filter(message__in=_system_messages(session, first, last), kind=Kind.TEXT)
    return parts.values_list("message__number", *_TextPart._fields)


def same_system_text(session: Session, resent: Resent, last: int, end: int) -> bool:
    """Of the session up to message `last`, and the history before position `end`.

    Dates and times are not compared, nor is what was purged.
    """
    rows = current_messages(session).filter(role__in=SYSTEM_ROLES, number__lte=last)
    parts = _text_parts(session, set(rows.values_list("number", flat=True)))
    ours = [text for id in sorted(parts) if (text := _sent_text(parts[id]))]
    sent = (each for at, each in resent.system_messages.items() if at < end)
    theirs = [text for each in sent if (text := "".join(_texts(each)))]
    screen = hooks.screen(session.id)
    return len(ours) == len(theirs) and all(
        stored == PURGED_MARK or _undated(stored) == _undated(*screen.scrub_texts([text]))
        for stored, text in zip(ours, theirs, strict=True)
    )


def _undated(text: str) -> str:
    return "".join(_DATE.sub("", text).split())


def revise_system_text(session: Session, resent: Resent, ids: Sequence[int | None]) -> None:
    if texts := changed_system_text(session, resent, ids):
        revise(session, texts, Cause(Run.Kind.EDIT, resent.actor, RESENT))


def changed_system_text(
    session: Session, resent: Resent, ids: Sequence[int | None]
) -> dict[int, str]:
    """The parts for which the source now gives another text, each with that text."""
    texts: dict[int, str] = {}
    sent = {id: each for at, each in resent.system_messages.items() if (id := ids[at])}
    for id, parts in _text_parts(session, sent).items():
        new = _texts(sent[id])
        if len(new) != len(parts):
            new = ["\n\n".join(new), *[""] * len(parts)][: len(parts)]
        texts |= {p.number: text for p, text in zip(parts, new, strict=True) if text != _sent(p)}
    return _screened_system_text(session, dict(sorted(texts.items()))) if texts else texts


def _screened_system_text(session: Session, texts: dict[int, str]) -> dict[int, str]:
    """A purged part stays so whatever its source now says, and a purged string is no change."""
    screen = hooks.screen(session.id)
    if not (screen.bans_strings or screen.bans_parts):
        return texts
    parts = session.parts.filter(number__in=texts).select_related("message").order_by("number")
    return {
        part.number: text
        for part, text in zip(parts, screen.scrub_texts([*texts.values()]), strict=True)
        if text != _sent(part) and not screen.bans_system_text(part.message.number, part.block)
    }


def _texts(received: ReceivedMessage) -> list[str]:
    return [part.text for part in received.message.parts if part.kind is Kind.TEXT]


def _sent_text(parts: Sequence[_TextPart]) -> str:
    return "".join(map(_sent, parts))


def _sent(part: _TextPart | Part) -> str:
    """The text that the part's source last gave it. Sending that again leaves a hand edit alone."""
    text = part.text
    for number in reversed(range(part.revision)):
        ((note, earlier),) = _revision(part.id, number)
        if note == RESENT:
            break
        text = earlier
    return text


@PreparedQuery
def _revision(part: QueryArgument, number: QueryArgument) -> QuerySet[Revision, Any]:
    revisions = Revision.objects.filter(part=part, number=number)
    return revisions.values_list("replaced_by__note", "text")
