"""System text in a resent history. It is outside the hashes, so a change to it is a revision."""

from collections import defaultdict
from collections.abc import Sequence

from ctxgc.engine.values import Kind, Role, State
from ctxgc.formats.alignment import SystemMessage, align_history
from ctxgc.formats.resent import (
    ResentMessages,
    role_of,
    system_message_shape,
    system_messages_by_id,
)
from ctxgc.formats.values import Json, ReceivedMessage
from ctxgc.models import Part, Run, Session
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.edit import revise
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.resending.identity import Match, last_with
from ctxgc.sessions.runs import Cause

RESENT = "The source changed its system text"


def lined_up(match: Match, messages: Sequence[ReceivedMessage]) -> Sequence[ReceivedMessage] | None:
    """The messages at the places that the session has them in. None if that takes a branch.

    Only a request is rearranged, because the proxy can put it back. A file has to export as it is.
    """
    session, rewound = match.session, match.chain != match.session.chain
    held = last_with(session, match.chain) if rewound else session.message_count
    rows = session.messages.filter(number__lte=held, role__in=(Role.SYSTEM, Role.DEVELOPER))
    found = sorted(rows.values_list("number", "role", "raw"))
    raws = {id: {**raw, "role": role} for id, role, raw in found}
    live = isinstance(messages, ResentMessages)
    shared = held if live and not rewound else min(held, len(messages))
    ours, theirs = _forms(session, raws, system_messages_by_id(messages, len(messages)), shared)
    in_place = _up_to(shared, ours) == _up_to(shared, theirs)
    in_place &= not (rewound and len(messages) > held)
    if not isinstance(messages, ResentMessages):
        return messages if in_place else None
    if in_place and len(ours) < 2:  # of several, one may have taken another's place
        return messages
    parts = _text_parts(session, held)
    stored = [
        SystemMessage(id, form, "".join(map(_sent, parts[id])), _pruned(parts[id]))
        for id, form in ours.items()
    ]
    sent = [
        SystemMessage(id, form, "".join(_texts(messages[id - 1]))) for id, form in theirs.items()
    ]
    order = align_history(stored, held, sent, len(messages))
    if rewound and len(order) > held:
        return None
    while rewound and order[-1] is None:
        order.pop()
    if order == list(range(len(messages))):
        return messages
    return messages.reordered(order, {id: role for id, role, _ in found})


def _forms(
    session: Session, stored: dict[int, Json], sent: dict[int, Json], shared: int
) -> list[dict[int, str]]:
    """A purge may have changed a stored form, and has to hold."""
    ours, theirs = (
        {id: system_message_shape(raw) for id, raw in side.items()} for side in (stored, sent)
    )
    if _up_to(shared, ours) == _up_to(shared, theirs):
        return [ours, theirs]
    screen = hooks.screen(session.id)
    if screen.bans_parts:
        return [{id: role_of(raw) for id, raw in side.items()} for side in (stored, sent)]
    return [ours, {id: system_message_shape(screen.scrub_data(raw)) for id, raw in sent.items()}]


def _up_to(last: int, forms: dict[int, str]) -> dict[int, str]:
    return {id: form for id, form in forms.items() if id <= last}


def _text_parts(session: Session, last: int) -> defaultdict[int, list[Part]]:
    """Those of each system message up to this one."""
    rows = session.messages.filter(number__lte=last, role__in=(Role.SYSTEM, Role.DEVELOPER))
    parts = Part.objects.filter(message__in=rows, kind=Kind.TEXT).select_related("message")
    found = defaultdict(list)
    for part in parts.only("number", "revision", "text", "state", "message__number"):
        found[part.message.number].append(part)
    for each in found.values():
        each.sort(key=lambda part: part.number)
    return found


def stored_system_text(match: Match) -> list[str]:
    """Of each system message in the part of the session that is shared, as it was last sent."""
    parts = _text_parts(match.session, last_with(match.session, match.chain))
    return ["".join(map(_sent, parts[id])) for id in sorted(parts)]


def _pruned(parts: list[Part]) -> bool:
    return any(part.state == State.PRUNED for part in parts)


def revise_system_text(session: Session, messages: Sequence[ReceivedMessage], actor: Actor) -> None:
    if texts := changed_system_text(session, messages):
        revise(session, texts, Cause(Run.Kind.EDIT, actor, RESENT))


def _texts(received: ReceivedMessage) -> list[str]:
    return [part.text for part in received.message.parts if part.kind is Kind.TEXT]


def changed_system_text(session: Session, messages: Sequence[ReceivedMessage]) -> dict[int, str]:
    """The parts for which the source now gives another text, each with that text."""
    texts: dict[int, str] = {}
    numbers = system_messages_by_id(messages, session.message_count)
    stored = _text_parts(session, max(numbers)) if numbers else {}
    for number in numbers:
        new, parts = _texts(messages[number - 1]), stored[number]
        if len(new) != len(parts):
            new = ["\n\n".join(new), *[""] * len(parts)][: len(parts)]
        texts |= {p.number: text for p, text in zip(parts, new, strict=True) if text != _sent(p)}
    return _screened_system_text(session, texts) if texts else texts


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


def _sent(part: Part) -> str:
    """The text that the part's source last gave it. Sending that again leaves a hand edit alone."""
    text = part.text
    for number in reversed(range(part.revision)):
        note, earlier = part.revisions.values_list("replaced_by__note", "text").get(number=number)
        if note == RESENT:
            break
        text = earlier
    return text
