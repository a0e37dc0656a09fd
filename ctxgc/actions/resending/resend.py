"""Taking in a whole history of which we may hold the start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from django.db import transaction

from ctxgc.actions.actor import Actor
from ctxgc.actions.append import store
from ctxgc.actions.resending.branching import create_branch, inherit
from ctxgc.actions.resending.echo import take_echo
from ctxgc.actions.resending.instructions import lined_up, revise_system_text
from ctxgc.actions.runs import Cause
from ctxgc.actions.sessions import Setup, create_session, reconfigure
from ctxgc.actions.summarizing.versions import create_child
from ctxgc.actions.writing import changing, collect_if_due, log_event, unbind
from ctxgc.engine.heap import Heap
from ctxgc.engine.values import Role
from ctxgc.formats.purge.finder import Finder
from ctxgc.formats.purge.scrubbing import MARK, holds, scrub, scrub_own
from ctxgc.formats.values import Conversation, Received
from ctxgc.models import Run, Session
from ctxgc.models.token import Owner
from ctxgc.queries.heap import heap_to_send
from ctxgc.queries.identity import Match, closest, lock_owner, still_matches
from ctxgc.queries.lookups import get_session
from ctxgc.queries.purge.bans import check_not_purged, screened_key
from ctxgc.queries.purge.screen import banned_parts, banned_strings
from ctxgc.queries.recent import recent_heap

# How many of a key's branches are tried for one with the same system messages as a file.
MOST_TRIED = 8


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
    messages: Sequence[Received]  # in the session's order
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
    if match and (found := _continued(resent, match)):
        session, messages = found
        return _extend(get_session(session.id, lock=True), resent, messages)
    check_not_purged(resent.owner, resent.key, hashes)
    if not match:
        return _extend(_new(resent), resent, resent.conversation.messages)
    parent = Match(get_session(match.session.id), match.chain)
    return _extend(create_branch(parent), resent, resent.conversation.messages, parent)


def _continued(resent: Resent, match: Match | None) -> tuple[Session, Sequence[Received]] | None:
    tried: list[str] = []
    while match and match.continues(resent.hashes):
        if (messages := lined_up(match, resent.conversation.messages)) is not None:
            return match.session, messages
        tried.append(match.session.id)
        if resent.live or len(tried) == MOST_TRIED:
            break
        match = closest(resent.owner, resent.key, resent.hashes, lock=True, besides=tried)
    return None


def _extend(
    locked: Session, resent: Resent, messages: Sequence[Received], parent: Match | None = None
) -> CaughtUp:
    with changing(locked) as session:
        held = session.message_count
        reconfigure(session, resent.setup, resent.actor)
        if len(messages) >= held:
            session.dialect = resent.conversation.dialect
            if not held or resent.conversation.envelope:
                session.envelope = scrub(resent.conversation.envelope, banned_strings(session.id))
            revise_system_text(session, messages, resent.actor)
        heap = recent_heap(session)
        if len(messages) >= held > 0:
            heap = take_echo(session, heap, messages)
        heap = _store_up_to_events(session, heap, resent)
        heap = store(session, messages[session.message_count :], heap)
        if parent:
            inherit(session, parent, messages, resent.actor)
        # We recorded no reply for these, so they may answer a request that went uncollected.
        rerun = parent or (resent.live and unbind(session, heap, held + 1))
        run = collect_if_due(session, None if rerun else heap, keep=resent.live)
    return CaughtUp(session, session.message_count - held, messages, None if run or rerun else heap)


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
