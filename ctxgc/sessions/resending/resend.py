"""Taking in a whole history of which we may hold the start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from django.db import transaction

from ctxgc.engine.heap import Heap
from ctxgc.engine.values import PURGED_MARK, Role
from ctxgc.formats.resent import ResentMessages
from ctxgc.formats.values import Json, ParsedConversation, ReceivedMessage
from ctxgc.models import Run, Session
from ctxgc.models.token import Owner
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.append import store
from ctxgc.sessions.bulk_sql import Insert, insert_with_orm, insert_with_sql
from ctxgc.sessions.heap import heap_to_send
from ctxgc.sessions.heap_cache import cached_heap
from ctxgc.sessions.hooks import Screen, hooks
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.resending.branching import create_branch, inherit
from ctxgc.sessions.resending.echo import take_echo
from ctxgc.sessions.resending.identity import Match, closest, lock_owner, still_matches
from ctxgc.sessions.resending.instructions import lined_up, revise_system_text
from ctxgc.sessions.resending.matching import (
    has_distinctive_reply,
    is_probably_same,
    up_to_other_reply,
)
from ctxgc.sessions.resending.rehash import complete_old_hashes
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.setup import Setup, create_child, create_session, reconfigure
from ctxgc.sessions.writing import changing, collect_if_due, drop_unbound_reasoning, log_event

# How many sessions with the same hashes are tried, for one with the same system text and extras.
MAX_CANDIDATES = 8


@dataclass(frozen=True, slots=True)
class Resent:
    """A whole history, and who sends it under which key. With no key, its content identifies it."""

    owner: Owner
    key: str
    conversation: ParsedConversation
    hashes: Sequence[str]
    setup: Setup
    actor: Actor
    title: str = ""
    parent: str | None = None
    columns: Mapping[str, object] = field(default_factory=dict)  # for a session that is new
    live: bool = True  # more will follow soon, so its heap is worth keeping in memory
    observed: bool = False  # the request is forwarded untouched

    @property
    def insert(self) -> Insert:
        return insert_with_orm if self.live else insert_with_sql


@dataclass(frozen=True, slots=True)
class CaughtUp:
    session: Session
    added: int
    messages: Sequence[ReceivedMessage]  # in the session's order
    heap: Heap | None  # as it now stands, unless a run has changed it


class _Found(NamedTuple):
    match: Match
    sure: bool  # it has a key, or a distinctive reply
    messages: Sequence[ReceivedMessage] | None = None  # in the session's order, if it is continued


def catch_up(resent: Resent) -> CaughtUp:
    """Adds what is new. A history that departs from the stored one becomes a branch."""
    if resent.live and (found := _find(resent)) and found.messages is not None:
        # A transaction of its own: on PostgreSQL even a failed check may keep the session's lock.
        with transaction.atomic():
            if still_matches(found.match):
                return _store(resent, found)
    complete_old_hashes(resent.owner, resent.key, resent.conversation.messages, resent.hashes)
    with transaction.atomic():
        lock_owner(resent.owner)  # two callers must not both create the session
        while (found := _find(resent)) and not still_matches(found.match):
            pass
        return _store(resent, found)


def _store(resent: Resent, found: _Found | None) -> CaughtUp:
    messages = resent.conversation.messages
    if found and found.messages is not None:
        return _extend(get_session(found.match.session.id, lock=True), resent, found.messages)
    hooks.check_not_purged(resent.owner, resent.key, resent.hashes, messages)
    if not found:
        return _extend(_new(resent), resent, messages)
    parent = replace(found.match, session=get_session(found.match.session.id))
    return _extend(create_branch(parent), resent, messages, found._replace(match=parent))


def _find(resent: Resent) -> _Found | None:
    """The session that the history continues or, failing that, the one that it departs from."""
    messages, tried = resent.conversation.messages, list[str]()
    parent, extended = None, False
    while len(tried) < MAX_CANDIDATES:
        match = closest(resent.owner, resent.key, resent.hashes, besides=tried, extended=extended)
        if match is None:
            break
        sure = bool(resent.key) or has_distinctive_reply(match, messages)
        # A file has to export as it is, and an opening with other extras may be a stranger's.
        exact_before = len(messages) if not resent.live else 0 if sure else match.session.opening
        agreed = up_to_other_reply(match, messages, exact_before=exact_before)
        if agreed is not match:
            sure = bool(resent.key) or has_distinctive_reply(agreed, messages)
        if not (sure or is_probably_same(agreed, messages, resent.setup)):
            extended = True  # among strangers, only a session that ends here can be its own
        elif agreed.continues and (placed := lined_up(agreed, messages)) is not None:
            return _Found(agreed, sure, placed)
        elif not match.continues or (resent.live and agreed is match):
            return parent or _Found(agreed, sure)
        else:
            parent = parent or _Found(agreed, sure)
        tried.append(match.session.id)
    return parent


def _extend(
    locked: Session,
    resent: Resent,
    messages: Sequence[ReceivedMessage],
    parent: _Found | None = None,
) -> CaughtUp:
    with changing(locked) as session:
        held = session.message_count
        # Before any job is queued, since a worker goes by these.
        session.live |= resent.live
        session.observed |= resent.observed
        reconfigure(session, resent.setup, resent.actor, live=resent.live)
        if len(messages) >= held:
            session.dialect = resent.conversation.dialect
            if not held or (resent.conversation.envelope and not resent.live):
                session.envelope = _screened_envelope(resent, hooks.screen(session.id))
            revise_system_text(session, messages, resent.actor)
        heap = cached_heap(session)
        if len(messages) >= held > 0:
            heap = take_echo(session, heap, messages)
        heap = _store_up_to_events(session, heap, resent)
        hashes = resent.hashes
        if isinstance(messages, ResentMessages) and messages.order:
            hashes = messages.hashes()
        stored = session.message_count
        heap = store(session, messages[stored:], heap, hashes[stored:], resent.insert)
        if parent:
            inherit(session, parent.match, messages, resent.actor, sure=parent.sure)
        # We recorded no reply for these, so they may answer a request that went uncollected.
        rerun = parent or (resent.live and drop_unbound_reasoning(session, heap, held + 1))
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
        stretch = slice(session.message_count, event.after)
        store(session, messages[stretch], heap, resent.hashes[stretch], resent.insert)
        collect_if_due(session)
        # A new branch is told again of compactions, which may speak of a part purged since.
        screen = hooks.screen(session.id)
        retold = not session.version and screen.bans_parts
        note = PURGED_MARK if retold else screen.scrub_label(event.text)
        log_event(session, Cause(Run.Kind.COMPACTION, resent.actor, note))
        heap = heap_to_send(session)
    return heap


def _new(resent: Resent) -> Session:
    screen = hooks.screen(resent.parent)
    setup = replace(resent.setup, title=screened_title(resent, screen))
    messages = resent.conversation.messages
    opening = len(messages) - messages[-1].reply if resent.live else 0
    columns = {"key": screen.scrub_key(resent.key), "opening": opening, **resent.columns}
    if resent.parent:
        return create_child(resent.parent, resent.owner, resent.actor, setup, **columns)
    return create_session(resent.owner, setup, **columns)


def screened_title(resent: Resent, screen: Screen) -> str:
    _search_opening(resent, screen)
    return str(screen.scrub_label(resent.title))


def _screened_envelope(resent: Resent, screen: Screen) -> Json:
    _search_opening(resent, screen)
    return dict(screen.scrub_label(screen.scrub_data(resent.conversation.envelope)))


def _search_opening(resent: Resent, screen: Screen) -> None:
    """A title may be cut from it in the middle of a string, whose start is then recognised."""
    if screen.bans_strings and "…" in resent.title:
        asked = (r for r in resent.conversation.messages if r.message.role is Role.USER)
        screen.holds([received.raw for received in islice(asked, 3)])
