"""Taking in a whole history of which we may hold the start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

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
from ctxgc.engine.values import Kind, Role
from ctxgc.formats.purge.finder import Finder
from ctxgc.formats.purge.scrubbing import MARK, holds, scrub, scrub_own, scrub_together
from ctxgc.formats.resent import instructing
from ctxgc.formats.values import Conversation
from ctxgc.models import Part, Run, Session
from ctxgc.models.token import Owner
from ctxgc.queries.heap import heap_to_send
from ctxgc.queries.identity import Match, closest, lock_owner, still_matches
from ctxgc.queries.lookups import get_session
from ctxgc.queries.purge.bans import check_not_purged, screened_key, system_digest
from ctxgc.queries.purge.screen import banned_parts, banned_strings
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
    if parent or not match:
        check_not_purged(resent.owner, resent.key, hashes)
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
                session.envelope = scrub(resent.conversation.envelope, banned_strings(session.id))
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
        # A new branch is told again of compactions, which may speak of a part purged since.
        retold = not session.version and banned_parts(session)
        note = MARK if retold else scrub_own(event.text, banned_strings(session.id))
        log_event(session, Cause(Run.Kind.COMPACTION, resent.actor, note))
        heap = heap_to_send(session)
    return heap


def _new(resent: Resent) -> Session:
    strings = banned_strings(resent.parent)
    setup = replace(resent.setup, title=screened_title(resent, strings))
    columns = {"key": screened_key(resent.key, strings), **resent.columns}
    if resent.parent:
        return create_child(resent.parent, resent.owner, resent.actor, setup, **columns)
    return create_session(resent.owner, setup, **columns)


def screened_title(resent: Resent, strings: Finder) -> str:
    """It may be an opening that was cut in the middle of a string, so that is searched first."""
    if strings.traces and "…" in resent.title:
        asked = (r for r in resent.conversation.messages if r.message.role is Role.USER)
        holds([received.raw for received in islice(asked, 3)], strings)
    return str(scrub_own(resent.title, strings))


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
