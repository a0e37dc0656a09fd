"""Taking in a whole history of which we may hold the start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from django.db import transaction

from ctxgc.actions.actor import Actor
from ctxgc.actions.append import store
from ctxgc.actions.branching import create_branch, inherit
from ctxgc.actions.echo import take_echo
from ctxgc.actions.edit import revise
from ctxgc.actions.runs import Cause
from ctxgc.actions.sessions import Setup, create_session, reconfigure
from ctxgc.actions.summaries import create_child
from ctxgc.actions.writing import changing, collect_if_due, log_event
from ctxgc.engine.heap import Heap
from ctxgc.engine.values import Kind
from ctxgc.formats.resent import instructing
from ctxgc.formats.values import Conversation
from ctxgc.models import Part, Run, Session
from ctxgc.models.token import Owner
from ctxgc.queries.heap import heap_to_send
from ctxgc.queries.identity import Match, closest, lock_owner, still_matches
from ctxgc.queries.lookups import get_session
from ctxgc.queries.recent import recent_heap

RESENT = "The source changed its system text"


@dataclass(frozen=True, slots=True)
class Resent:
    """A whole history, and who sends it under which key. With no key, its content identifies it."""

    owner: Owner
    key: str
    conversation: Conversation
    hashes: Sequence[str]
    setup: Setup
    actor: Actor
    title: str = ""
    parent: str | None = None
    columns: Mapping[str, object] = field(default_factory=dict)  # for a session that is new
    live: bool = True  # more will follow soon, so its heap is worth keeping in memory


@dataclass(frozen=True, slots=True)
class CaughtUp:
    session: Session
    added: int
    heap: Heap | None  # as it now stands, unless a run has changed it


@transaction.atomic
def catch_up(resent: Resent, match: Match | None = None) -> CaughtUp:
    """Adds what is new. A history that departs from the stored one becomes a branch.

    `match` is what `closest` gave a moment ago; it is checked again under the lock.
    """
    hashes = resent.hashes
    if not (match and match.continues(hashes) and still_matches(match)):
        lock_owner(resent.owner)  # two callers must not both create the session
        match = closest(resent.owner, resent.key, hashes, lock=True)
    branches = match and not match.continues(hashes)
    parent = Match(get_session(match.session.id), match.shared) if match and branches else None
    if parent:
        return _extend(create_branch(parent), resent, parent)
    return _extend(get_session(match.session.id, lock=True) if match else _new(resent), resent)


def _extend(locked: Session, resent: Resent, parent: Match | None = None) -> CaughtUp:
    hashes = resent.hashes
    with changing(locked) as session:
        held, messages = session.message_count, resent.conversation.messages
        reconfigure(session, resent.setup, resent.actor)
        if len(hashes) >= held:
            session.dialect = resent.conversation.dialect
            if not held or resent.conversation.envelope:
                session.envelope = resent.conversation.envelope
            _revise_system_text(session, resent)
        heap = recent_heap(session)
        if len(hashes) >= held > 0:
            heap = take_echo(session, heap, messages)
        heap = _store_up_to_events(session, heap, resent)
        heap = store(session, messages[session.message_count :], heap)
        if parent:
            inherit(session, parent, messages, resent.actor)
        run = collect_if_due(session, None if parent else heap, keep=resent.live)
    return CaughtUp(session, session.message_count - held, None if run or parent else heap)


def _store_up_to_events(session: Session, heap: Heap, resent: Resent) -> Heap:
    """Each compaction that is new is logged when the history has reached its place."""
    held, messages = session.message_count, resent.conversation.messages
    events = sorted(resent.conversation.events, key=lambda event: event.after)
    if not (events := [event for event in events if held <= event.after <= len(messages)]):
        return heap
    logged = session.runs.filter(kind=Run.Kind.COMPACTION, at_message=held).count()
    for event in events[min(logged, sum(event.after == held for event in events)) :]:
        store(session, messages[session.message_count : event.after], heap)
        collect_if_due(session)
        log_event(session, Cause(Run.Kind.COMPACTION, resent.actor, event.text))
        heap = heap_to_send(session)
    return heap


def _new(resent: Resent) -> Session:
    setup, columns = replace(resent.setup, title=resent.title), resent.columns
    if resent.parent:
        return create_child(
            resent.parent, resent.owner, resent.actor, setup, key=resent.key, **columns
        )
    return create_session(resent.owner, setup, key=resent.key, **columns)


def _revise_system_text(session: Session, resent: Resent) -> None:
    """A date or a setting that changed in the system text is an edit, not another conversation."""
    if texts := changed_system_text(session, resent):
        revise(session, texts, Cause(Run.Kind.EDIT, resent.actor, RESENT))


def changed_system_text(session: Session, resent: Resent) -> dict[int, str]:
    """The parts for which the source now gives another text, each with that text."""
    texts: dict[int, str] = {}
    messages = resent.conversation.messages
    for number in instructing(messages, session.message_count):
        new = [part.text for part in messages[number - 1].message.parts if part.kind is Kind.TEXT]
        rows = Part.objects.filter(message__session=session, message__number=number, kind=Kind.TEXT)
        parts = list(rows.order_by("number").only("number", "revision", "text"))
        if len(new) != len(parts):
            new = ["\n\n".join(new), *[""] * len(parts)][: len(parts)]
        texts |= {p.number: text for p, text in zip(parts, new, strict=True) if text != _sent(p)}
    return texts


def _sent(part: Part) -> str:
    """The text that the part's source last gave it. Sending that again leaves a hand edit alone."""
    text = part.text
    for number in reversed(range(part.revision)):
        note, earlier = part.revisions.values_list("replaced_by__note", "text").get(number=number)
        if note == RESENT:
            break
        text = earlier
    return text
