"""Takes in a whole history, of which a session may hold some already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from django.db import transaction

from ctxgc.engine.heap import Heap
from ctxgc.engine.order import order_of
from ctxgc.engine.values import PURGED_MARK, Reason, Role
from ctxgc.formats.hash_chain import UNSEEN
from ctxgc.models import Run, Session
from ctxgc.models.token import project_name_of
from ctxgc.sessions.actor import COLLECTOR
from ctxgc.sessions.append import store
from ctxgc.sessions.heap import heap_to_send
from ctxgc.sessions.heap_cache import cached_heap
from ctxgc.sessions.hooks import Screen, hooks
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.payload import heap_for_request
from ctxgc.sessions.resending.alignment import Alignment, align
from ctxgc.sessions.resending.changes import Changes, count_dropped_tokens, follow_client
from ctxgc.sessions.resending.echo import take_echo
from ctxgc.sessions.resending.forks import carry_over, create_fork
from ctxgc.sessions.resending.identity import Match, lock_owner, parent_with, still_matches
from ctxgc.sessions.resending.instructions import changed_system_text, revise_system_text
from ctxgc.sessions.resending.keys import key_forms
from ctxgc.sessions.resending.matching import Found, Relation, find
from ctxgc.sessions.resending.rehash import complete_old_hashes
from ctxgc.sessions.resending.request import Resent
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.setup import create_child, create_session, reconfigure
from ctxgc.sessions.sharing import FORKED
from ctxgc.sessions.writing import (
    changing,
    collect_if_due,
    drop_unbound_reasoning,
    log_event,
    run_with_withdrawal,
)


@dataclass(frozen=True, slots=True)
class CaughtUp:
    session: Session
    added: int
    ids: Sequence[int]  # of the history's messages
    heap: Heap | None  # for a request's payload; None for a file, or one that goes on untouched
    stored: bool = True  # the session now ends where the history does
    sure: bool = False  # a key or a distinctive reply has shown that the session is its own


def catch_up(resent: Resent) -> CaughtUp:
    """Brings the history's session up to date with it, or makes one."""
    if resent.live and (found := find(resent)) and found.relation is Relation.SAME:
        # A transaction of its own: on PostgreSQL even a failed check may keep the session's lock.
        with transaction.atomic():
            if still_matches(found.alignment.match):
                return _take(resent, found)
    complete_old_hashes(resent.owner, resent.key, resent.messages, resent.hashes)
    with transaction.atomic():
        lock_owner(resent.owner)  # two callers must not both create the session
        while (found := find(resent)) and not still_matches(found.alignment.match):
            pass
        return _take(resent, found)


def look_up_side_call(resent: Resent) -> CaughtUp | None:
    """Stores nothing. A call that resends the conversation is collected as its turns are."""
    if (found := find(resent)) is None or not found.sure:
        return None
    alignment = found.alignment
    with transaction.atomic():
        unchanged = still_matches(alignment.match)
        session = get_session(alignment.session.id)
        known = [id for id in alignment.ids if id]
        simple = alignment.pairs and not (alignment.returning or alignment.copies)
        if not (unchanged and simple and all(alignment.ids[: len(known)])):
            return CaughtUp(session, 0, (), None, stored=False)
        texts = changed_system_text(session, resent, alignment.ids)
        more = hooks.screen(session.id).scrub_messages(resent.messages[len(known) :])
        heap = heap_for_request(session, known, texts, [each.message for each in more])
    ids = [*known, *range(heap.cursor.message - len(more) + 1, heap.cursor.message + 1)]
    return CaughtUp(session, 0, ids, heap, stored=False)


def _take(resent: Resent, found: Found | None) -> CaughtUp:
    session = found and get_session(found.alignment.session.id, lock=True)
    if found and session and found.relation is Relation.SIDE_CALL:
        return CaughtUp(session, 0, (), None, stored=False)
    if found and session and found.relation in (Relation.SAME, Relation.SUCCESSOR):
        retitled = found.relation is Relation.SUCCESSOR
        return replace(
            _extend(session, resent, found.alignment, retitled=retitled), sure=found.sure
        )
    hooks.check_not_purged(resent.owner, resent.key, resent.hashes, resent.messages)
    if not (found and session and found.relation is Relation.FORK):
        new = _create(resent, session.id if session else resent.parent)
        caught = _extend(new, resent, align(Match(new, resent.hashes, 0), resent))
        return replace(caught, sure=bool(resent.key))
    key = hooks.screen(session.id).scrub_key(resent.key)
    same_key = session.key in key_forms(resent.key)
    fork = create_fork(session, found.shared, session.key if same_key else key, sure=found.sure)
    alignment = align(replace(found.alignment.match, session=fork), resent)
    originals = found.alignment.pairs if found.sure else {}
    caught = _extend(fork, resent, alignment, parent=(session, originals))
    return replace(caught, added=len(caught.ids), sure=found.sure)


def _create(resent: Resent, parent_id: str | None) -> Session:
    parent_id = parent_id or parent_with(resent.owner, resent.parent_key)
    screen = hooks.screen(parent_id, project_name_of(resent.owner))
    setup = replace(resent.setup, title=screened_title(resent, screen))
    opening = len(resent.messages) - resent.answered if resent.live else 0
    columns = {"key": screen.scrub_key(resent.key), "opening": opening, **resent.columns}
    if parent_id is None:
        return create_session(resent.owner, setup, **columns)
    # A live sub-agent's client gives it all the text that it is meant to have.
    return create_child(
        parent_id, resent.owner, resent.actor, setup, with_summary=not resent.live, **columns
    )


def _extend(
    locked: Session,
    resent: Resent,
    alignment: Alignment,
    *,
    parent: tuple[Session, Mapping[int, int]] | None = None,
    retitled: bool = False,
) -> CaughtUp:
    """For a new fork, `parent` is that session and, by position, its ids for the messages."""
    with changing(locked) as session:
        held = session.message_count
        # An imported branch may come from another folder's file of the same name.
        retitled = (retitled or not session.title) if resent.live else parent is not None
        _take_settings(session, resent, retitled=retitled)
        known = [id for id in alignment.ids if id]
        if alignment.rewinds or (not resent.live and len(known) < held):
            # Until another reply comes, the later messages stay: the request may fail.
            texts = changed_system_text(session, resent, known) if resent.live else {}
            heap = heap_for_request(session, known, texts) if resent.live else None
            return CaughtUp(session, 0, known, heap, stored=False)
        session.dialect = resent.conversation.dialect
        if parent or not held or (resent.conversation.envelope and not resent.live):
            screen = hooks.screen(session.id)
            _search_opening(resent, screen)
            session.envelope = screen.scrub_label(screen.scrub_data(resent.conversation.envelope))
        revise_system_text(session, resent, alignment.ids)
        heap, withdrawn = _follow_changes(session, resent, alignment)
        originals = {**alignment.copies, **(parent[1] if parent else {})}
        departs = bool(parent or alignment.dropped)
        heap, ids = _store_new(session, heap, resent, alignment, originals if departs else None)
        runs = session.run_count
        if copies := {old: ids[at] for at, old in originals.items() if ids[at] > held}:
            source, note = (parent[0], FORKED) if parent else (session, "Moved by the client")
            carry_over(session, source, copies, resent.actor, note)
        replaced = [id for id, reason in alignment.dropped.items() if reason is Reason.REPLACED]
        if parent or withdrawn or min(replaced, default=held + 1) <= heap.notes.horizon:
            kind = Run.Kind.RESEND if withdrawn else Run.Kind.COLLECTION
            cause = Cause(kind, COLLECTOR, "The client has gone back to an earlier message")
            run_with_withdrawal(session, cause, withdrawn, rewound=True)
        if parent or (resent.live and not resent.from_payload):
            # We recorded no reply for these, so they may answer a request that went uncollected.
            drop_unbound_reasoning(session, heap, held + 1)
        collect_if_due(session, heap if session.run_count == runs else None, keep=resent.live)
        if resent.live and session.run_count != runs:
            heap = heap_to_send(session)  # under the lock, or it might be another request's
    return CaughtUp(session, session.message_count - held, ids, heap if resent.live else None)


def _take_settings(session: Session, resent: Resent, *, retitled: bool) -> None:
    # Before any job is queued, since a worker goes by these.
    session.live |= resent.live
    session.observed |= resent.observed
    if resent.live and not session.recall:
        session.recall = Session.Recall.RESERVED
    if resent.live and session.key not in key_forms(resent.key):
        session.key = hooks.screen(session.id).scrub_key(resent.key)
    if retitled and resent.title:
        session.title = screened_title(resent, hooks.screen(session.id))
    reconfigure(session, resent.setup, resent.actor, live=resent.live)


def _follow_changes(
    session: Session, resent: Resent, alignment: Alignment
) -> tuple[Heap, list[int]]:
    changes = Changes(
        {**alignment.dropped, **dict.fromkeys(alignment.returning, Reason.NONE)},
        list(alignment.copies.values()),
        list(alignment.revised.values()),
        alignment.compacted,
    )
    heap, withdrawn = follow_client(session, cached_heap(session), changes, resent.actor)
    for at in resent.replies:
        if not ((id := alignment.ids[at]) and alignment.stored[id].awaits_echo):
            continue
        if id in alignment.recalls.values():  # the model has to get its own rounds back
            session.messages.filter(number=id).update(awaits_echo=False, extras=None)
        else:
            heap = take_echo(session, heap, id, resent.messages[at])
    return heap, withdrawn


def _store_new(
    session: Session,
    heap: Heap,
    resent: Resent,
    alignment: Alignment,
    originals: Mapping[int, int] | None,
) -> tuple[Heap, list[int]]:
    """Returns the heap, and the id of each of the history's messages.

    `originals` is given if it departs from a stored history, and so may bring a purged part back.
    """
    end = max(alignment.pairs.keys() - alignment.copies.keys(), default=-1)
    new = [at for at, id in enumerate(alignment.ids) if id is None]
    # A system message that is new further back goes last, or it could part a call from its result.
    new.sort(key=lambda at: at < end)
    entries = [(at, *entry) for at in new for entry in resent.to_store(at)]
    numbered = list(enumerate(entries, session.message_count + 1))
    new_ids = {at: id for id, (at, _, (_, identity)) in numbered if identity.digest != UNSEEN}
    messages = [message for _, message, _ in entries]
    hashes = [(hash if at > end else resent.hashes[-1], who) for at, _, (hash, who) in entries]
    screened = hooks.screen(session.id).scrub_messages(
        messages,
        [(originals or {}).get(at, id) for id, (at, _, _) in numbered],
        parts=originals is not None,
        rebound=originals is not None,
    )
    start = 0
    for count, text in [*_new_compactions(session, resent), (len(entries), None)]:
        some = slice(start, start := count)
        heap = store(session, messages[some], heap, hashes[some], screened[some])
        if text is not None:
            collect_if_due(session)
            screen = hooks.screen(session.id)
            # A fork is told again of compactions, which may speak of a part purged since.
            note = PURGED_MARK if originals is not None and screen.bans_parts else text
            log_event(session, Cause(Run.Kind.COMPACTION, resent.actor, screen.scrub_label(note)))
            heap = heap_to_send(session)
    ids = [id or new_ids[at] for at, id in enumerate(alignment.ids)]
    recalls = [id for id, (_, _, (_, identity)) in numbered if identity.digest == UNSEEN]
    recalls += (id for id, reply in alignment.recalls.items() if reply not in alignment.dropped)
    session.order = order_of(ids, recalls)
    if resent.recalls:
        count_dropped_tokens(session)
    return replace(heap, order=tuple(session.order)), ids


def _new_compactions(session: Session, resent: Resent) -> list[tuple[int, str]]:
    """A file's own, each with how many of its new messages come before it."""
    held, count = session.message_count, len(resent.messages)
    events = [event for event in resent.conversation.events if held <= event.after <= count]
    events.sort(key=lambda event: event.after)
    if not events:
        return []
    logged = session.runs.filter(kind=Run.Kind.COMPACTION, at_message=held).count()
    skipped = min(logged, sum(event.after == held for event in events))
    return [(event.after - held, event.text) for event in events[skipped:]]


def screened_title(resent: Resent, screen: Screen) -> str:
    _search_opening(resent, screen)
    return str(screen.scrub_label(resent.title))


def _search_opening(resent: Resent, screen: Screen) -> None:
    """A title may be cut from it in the middle of a string, whose start is then recognised."""
    if screen.bans_strings and "…" in resent.title:
        asked = (r for r in resent.messages if r.message.role is Role.USER)
        screen.holds([received.raw for received in islice(asked, 10)])
