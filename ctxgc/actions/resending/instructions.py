"""System text in a resent history. It is outside the hashes, so a change to it is a revision."""

from collections import defaultdict
from collections.abc import Sequence

from ctxgc.actions.actor import Actor
from ctxgc.actions.edit import revise
from ctxgc.actions.runs import Cause
from ctxgc.engine.values import Kind, Role
from ctxgc.formats.alignment import Instruction, align
from ctxgc.formats.purge.scrubbing import scrub_together
from ctxgc.formats.resent import ResentMessages, instructing
from ctxgc.formats.values import Received
from ctxgc.models import Part, Run, Session
from ctxgc.queries.identity import Match, last_with
from ctxgc.queries.purge.bans import system_digest
from ctxgc.queries.purge.screen import banned_parts, banned_strings

RESENT = "The source changed its system text"


def lined_up(match: Match, messages: Sequence[Received]) -> Sequence[Received] | None:
    """The messages at the places that the session has them in. None if that takes a branch.

    Only a request is rearranged, because the proxy can put it back. A file has to export as it is.
    """
    session, rewound = match.session, match.chain != match.session.chain
    held = last_with(session, match.chain) if rewound else session.message_count
    rows = session.messages.filter(number__lte=held, role__in=(Role.SYSTEM, Role.DEVELOPER))
    roles, ids = (
        dict(sorted(rows.values_list("number", "role"))),
        instructing(messages, len(messages)),
    )
    live = isinstance(messages, ResentMessages)
    shared = held if live and not rewound else min(held, len(messages))
    ours, theirs = (
        {id: role for id, role in each.items() if id <= shared} for each in (roles, ids)
    )
    if ours == theirs and not (rewound and len(messages) > held):
        return messages
    if not isinstance(messages, ResentMessages):
        return None
    texts: defaultdict[int, str] = defaultdict(str)
    parts = Part.objects.filter(message__in=rows, kind=Kind.TEXT).select_related("message")
    for part in parts.only("revision", "text", "message__number").order_by("number"):
        texts[part.message.number] += _sent(part)
    stored = [Instruction(id, role, texts[id]) for id, role in roles.items()]
    sent = [Instruction(id, role, "".join(_texts(messages[id - 1]))) for id, role in ids.items()]
    order = align(stored, held, sent, len(messages))
    if rewound and len(order) > held:
        return None
    while rewound and order[-1] is None:
        order.pop()
    return messages.arranged(order, roles)


def revise_system_text(session: Session, messages: Sequence[Received], actor: Actor) -> None:
    if texts := changed_system_text(session, messages):
        revise(session, texts, Cause(Run.Kind.EDIT, actor, RESENT))


def _texts(received: Received) -> list[str]:
    return [part.text for part in received.message.parts if part.kind is Kind.TEXT]


def changed_system_text(session: Session, messages: Sequence[Received]) -> dict[int, str]:
    """The parts for which the source now gives another text, each with that text."""
    texts: dict[int, str] = {}
    for number in instructing(messages, session.message_count):
        new = _texts(messages[number - 1])
        rows = Part.objects.filter(message__session=session, message__number=number, kind=Kind.TEXT)
        parts = list(rows.order_by("number").only("number", "revision", "text"))
        if len(new) != len(parts):
            new = ["\n\n".join(new), *[""] * len(parts)][: len(parts)]
        texts |= {p.number: text for p, text in zip(parts, new, strict=True) if text != _sent(p)}
    return _screened_system_text(session, texts) if texts else texts


def _screened_system_text(session: Session, texts: dict[int, str]) -> dict[int, str]:
    """A purged part stays so whatever its source now says, and a purged string is no change."""
    strings, banned = banned_strings(session.id), banned_parts(session)
    if not (strings.traces or banned):
        return texts
    parts = session.parts.filter(number__in=texts).select_related("message").order_by("number")
    return {
        part.number: text
        for part, text in zip(parts, scrub_together([*texts.values()], strings), strict=True)
        if text != _sent(part) and system_digest(part.message.number, part.block) not in banned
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
