"""Takes in a whole history, of which a session may hold some already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from ctxgc.engine.heap import Heap
from ctxgc.engine.layout.build import build_payload
from ctxgc.engine.values import Reason, Role
from ctxgc.errors import Busy
from ctxgc.models import Run, Session
from ctxgc.models.token import owner_fields, project_name_of
from ctxgc.sessions.actor import COLLECTOR
from ctxgc.sessions.append import is_long
from ctxgc.sessions.heap import heap_to_send
from ctxgc.sessions.heap_cache import LONG_LOAD_TOKENS, cache_after_read, cached_heap
from ctxgc.sessions.hooks import Screen, hooks
from ctxgc.sessions.long_writes import (
    atomic_write,
    commit_point,
    note_new_session,
    staging,
    wait_for_twin,
)
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.payload import has_run_since, heap_for_request
from ctxgc.sessions.resending.alignment import Alignment, align
from ctxgc.sessions.resending.changes import Changes, follow_client
from ctxgc.sessions.resending.echo import take_echo
from ctxgc.sessions.resending.forks import carry_over, create_fork
from ctxgc.sessions.resending.identity import Match, lock_owner, parent_with, still_matches
from ctxgc.sessions.resending.instructions import changed_system_text, revise_system_text
from ctxgc.sessions.resending.keys import key_forms, secret_digest
from ctxgc.sessions.resending.matching import Found, Relation, find
from ctxgc.sessions.resending.new_messages import store_new
from ctxgc.sessions.resending.rehash import complete_old_hashes
from ctxgc.sessions.resending.request import Resent
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.setup import create_child, create_session, reconfigure
from ctxgc.sessions.sharing import FORKED
from ctxgc.sessions.writing import (
    changing,
    collect_if_due,
    drop_unbound_reasoning,
    record_size,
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
    collected: bool = False  # a run has outdated `heap`. `catch_up` loads it again


def catch_up(resent: Resent) -> CaughtUp:
    """Brings the history's session up to date with it, or makes one."""
    caught = None
    if resent.live and (found := find(resent)) and found.relation is Relation.SAME:
        # A transaction of its own: on PostgreSQL even a failed check may keep the session's lock.
        caught = _take_if_unchanged(resent, found)
    if caught is None:
        complete_old_hashes(resent.owner, resent.key, resent.messages, resent.hashes)
        caught = _find_and_take(resent)
    if not caught.collected:
        return caught
    # Loading a large heap under the lock would keep others waiting.
    heap = heap_to_send(caught.session)
    if has_run_since(caught.session):
        return catch_up(resent)
    cache_after_read(caught.session, heap)
    return replace(caught, heap=heap)


@atomic_write
def _take_if_unchanged(resent: Resent, found: Found) -> CaughtUp | None:
    return _take(resent, found) if still_matches(found.alignment.match) else None


@atomic_write
def _find_and_take(resent: Resent) -> CaughtUp:
    lock_owner(resent.owner)  # two callers must not both create the session
    while found := find(resent):
        if (session := found.alignment.session).claim:  # don't wait for it with the owner locked
            raise Busy(session.id)
        if still_matches(found.alignment.match):
            break
    return _take(resent, found)


def look_up_side_call(resent: Resent) -> CaughtUp | None:
    """Stores nothing. A call that resends the conversation is collected as its turns are."""
    if (found := find(resent)) is None or not found.sure:
        return None
    alignment = found.alignment
    session, known = get_session(alignment.session.id), [id for id in alignment.ids if id]
    if session.version != alignment.session.version:
        return look_up_side_call(resent)
    simple = alignment.pairs and not (alignment.returning or alignment.copies)
    if not (simple and all(alignment.ids[: len(known)])):
        return CaughtUp(session, 0, (), None, stored=False)
    texts = changed_system_text(session, resent, alignment.ids)
    more = hooks.screen(session.id).scrub_messages(resent.messages[len(known) :])
    heap = heap_for_request(session, known, texts, [each.message for each in more])
    if has_run_since(session):  # like any reader, it takes no lock
        return look_up_side_call(resent)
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
        with staging(new):
            alignment = align(Match(new, resent.hashes, 0), resent)
        return replace(_extend(new, resent, alignment), sure=bool(resent.key))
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
    own = owner_fields(resent.owner)
    whose = (own["project_id"], own["owner_id"], own["token"] and own["token"].id)
    fingerprint = secret_digest(*whose, resent.key, resent.hashes[-1:])[:12]
    if resent.live:
        wait_for_twin(fingerprint)
    if parent_id is None:
        session = create_session(resent.owner, setup, **columns)
    else:  # a live sub-agent's client gives it all the text that it is meant to have
        session = create_child(
            parent_id, resent.owner, resent.actor, setup, with_summary=not resent.live, **columns
        )
    note_new_session(session, fingerprint, long=is_long(resent.messages))
    return session


def _extend(
    locked: Session,
    resent: Resent,
    alignment: Alignment,
    *,
    parent: tuple[Session, Mapping[int, int]] | None = None,
    retitled: bool = False,
) -> CaughtUp:
    """For a new fork, `parent` is that session and, by position, its ids for the messages."""
    held, known, model = locked.message_count, [id for id in alignment.ids if id], locked.model
    # Until another reply comes, the later messages stay: the request may fail.
    behind = alignment.rewinds or (not resent.live and len(known) < held)
    with changing(locked, touch=behind) as session:
        # An imported branch may come from another folder's file of the same name.
        retitled = (retitled or not session.title) if resent.live else parent is not None
        _take_settings(session, resent, retitled=retitled)
        if behind:
            texts = changed_system_text(session, resent, known) if resent.live else {}
            with staging(session, long=resent.live and session.history_tokens > LONG_LOAD_TOKENS):
                heap = heap_for_request(session, known, texts) if resent.live else None
            return CaughtUp(session, 0, known, heap, stored=False)
        session.dialect = resent.conversation.dialect
        if parent or not held or (resent.conversation.envelope and not resent.live):
            screen = hooks.screen(session.id)
            _search_opening(resent, screen)
            session.envelope = screen.scrub_label(screen.scrub_data(resent.conversation.envelope))
        revise_system_text(session, resent, alignment.ids)
        heap, withdrawn = _follow_changes(session, resent, alignment)
        if alignment.dropped or alignment.revised or session.model != model:
            record_size(session, heap, build_payload(heap))
    originals = {**alignment.copies, **(parent[1] if parent else {})}
    replaced = [id for id, reason in alignment.dropped.items() if reason is Reason.REPLACED]
    rewound = parent or withdrawn or min(replaced, default=held + 1) <= heap.notes.horizon
    fits = session.payload_tokens <= heap.limits.budget
    if fits and not (rewound or originals or alignment.returning or alignment.compacted):
        commit_point()  # as if the client had first sent only what the session knows
    with changing(session):
        departs = bool(parent or alignment.dropped)
        heap, ids = store_new(session, heap, resent, alignment, originals if departs else None)
        runs = session.run_count
        if copies := {old: ids[at] for at, old in originals.items() if ids[at] > held}:
            source, note = (parent[0], FORKED) if parent else (session, "Moved by the client")
            carry_over(session, source, copies, resent.actor, note)
        if rewound:
            kind = Run.Kind.RESEND if withdrawn else Run.Kind.COLLECTION
            cause = Cause(kind, COLLECTOR, "The client has gone back to an earlier message")
            run_with_withdrawal(session, cause, withdrawn, rewound=True)
        if parent or (resent.live and not resent.from_payload):
            # We recorded no reply for these, so they may answer a request that went uncollected.
            drop_unbound_reasoning(session, heap, held + 1)
        collect_if_due(session, heap if session.run_count == runs else None, keep=resent.live)
    added, collected = session.message_count - held, resent.live and session.run_count != runs
    return CaughtUp(session, added, ids, heap if resent.live else None, collected=collected)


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
    heap = cached_heap(session, locked=True)
    heap, withdrawn = follow_client(session, heap, changes, resent.actor)
    for at in resent.replies:
        if not ((id := alignment.ids[at]) and alignment.stored[id].awaits_echo):
            continue
        if id in alignment.recalls.values():  # the model has to get its own rounds back
            session.messages.filter(number=id).update(awaits_echo=False, extras=None)
        else:
            heap = take_echo(session, heap, id, resent.messages[at])
    return heap, withdrawn


def screened_title(resent: Resent, screen: Screen) -> str:
    _search_opening(resent, screen)
    return str(screen.scrub_label(resent.title))


def _search_opening(resent: Resent, screen: Screen) -> None:
    """A title may be cut from it in the middle of a string, whose start is then recognised."""
    if screen.bans_strings and "…" in resent.title:
        asked = (r for r in resent.messages if r.message.role is Role.USER)
        screen.holds([received.raw for received in islice(asked, 10)])
