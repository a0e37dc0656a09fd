"""Stores the messages of a resent history that its session does not have yet."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from ctxgc.engine.heap import Heap
from ctxgc.engine.order import order_of
from ctxgc.engine.values import PURGED_MARK
from ctxgc.formats.hash_chain import UNSEEN, Identity
from ctxgc.formats.values import ReceivedMessage
from ctxgc.models import Run, Session
from ctxgc.sessions.append import is_long, size_of, store
from ctxgc.sessions.heap import heap_to_send
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.long_writes import staging
from ctxgc.sessions.lookups import batches_by_size
from ctxgc.sessions.resending.alignment import Alignment
from ctxgc.sessions.resending.changes import count_dropped_tokens
from ctxgc.sessions.resending.request import Resent
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.writing import collect_if_due, drop_unbound_reasoning, log_event

# A run has all that is live in memory, so a new session is collected after each piece of this size.
PIECE_CHARS = 3_000_000


class _Entry(NamedTuple):
    position: int
    sent: ReceivedMessage
    screened: ReceivedMessage
    hashes: tuple[str, Identity]


def store_new(
    session: Session,
    heap: Heap,
    resent: Resent,
    alignment: Alignment,
    originals: Mapping[int, int] | None,
) -> tuple[Heap, list[int]]:
    """Returns the heap, and the id of each of the history's messages.

    `originals` is given if it departs from a stored history, and so may bring a purged part back.
    """
    ids = [id or 0 for id in alignment.ids]
    recalls = [id for id, reply in alignment.recalls.items() if reply not in alignment.dropped]
    long = is_long(resent.messages[at] for at, id in enumerate(ids) if not id)
    piece_chars = sys.maxsize if session.message_count else PIECE_CHARS

    def numbered(entries: Iterable[_Entry]) -> Iterator[_Entry]:
        for id, entry in enumerate(entries, session.message_count + 1):
            if entry.hashes[1].digest == UNSEEN:
                recalls.append(id)
            else:
                ids[entry.position] = id
            yield entry

    entries, start = numbered(_entries(session, resent, alignment, originals)), 0
    for count, text in [*_new_compactions(session, resent), (sys.maxsize, None)]:
        some, start = islice(entries, count - start), count
        pieces = batches_by_size(some, lambda entry: size_of(entry.sent), piece_chars)
        heap = _store_pieces(session, heap, pieces, long=long, live=resent.live)
        if text is not None:
            collect_if_due(session)
            screen = hooks.screen(session.id)
            # A fork is told again of compactions, which may speak of a part purged since.
            note = PURGED_MARK if originals is not None and screen.bans_parts else text
            log_event(session, Cause(Run.Kind.COMPACTION, resent.actor, screen.scrub_label(note)))
            heap = _reloaded_heap(session)
    session.order = order_of(ids, recalls)
    if resent.recalls:
        count_dropped_tokens(session)
    order = tuple(session.order)
    return heap if order == heap.order else replace(heap, order=order), ids


def _entries(
    session: Session, resent: Resent, alignment: Alignment, originals: Mapping[int, int] | None
) -> Iterator[_Entry]:
    """What to store, in order. Unless it has to be screened, each message is read when needed."""
    end = max(alignment.pairs.keys() - alignment.copies.keys(), default=-1)
    new = [at for at, id in enumerate(alignment.ids) if id is None]
    # A system message that is new further back goes last, or it could part a call from its result.
    new.sort(key=lambda at: at < end)
    entries = (
        _Entry(at, message, message, (hash if at > end else resent.hashes[-1], identity))
        for at in new
        for message, (hash, identity) in resent.to_store(at)
    )
    screen, departs = hooks.screen(session.id), originals is not None
    if not (screen.bans_strings or departs):
        yield from entries
        return
    numbered = list(enumerate(entries, session.message_count + 1))
    screened = screen.scrub_messages(
        [entry.sent for _, entry in numbered],
        [(originals or {}).get(entry.position, id) for id, entry in numbered],
        parts=departs,
        rebound=departs,
    )
    for (_, entry), kept in zip(numbered, screened, strict=True):
        yield entry._replace(screened=kept)


def _store_pieces(
    session: Session, heap: Heap, pieces: Iterator[list[_Entry]], *, long: bool, live: bool
) -> Heap:
    held, runs = session.message_count, session.run_count
    while True:
        with staging(session, long=long):
            piece = next(pieces, None)
        if piece is None:
            break
        if session.message_count > held and collect_if_due(session, heap, keep=False):
            heap = _reloaded_heap(session)
        sent, screened = [each.sent for each in piece], [each.screened for each in piece]
        heap = store(session, sent, heap, [each.hashes for each in piece], screened)
    # A file's later replies were made without those runs. For a request, the caller sees to it.
    if not live and session.run_count > runs and drop_unbound_reasoning(session, heap, held + 1):
        heap = _reloaded_heap(session)
    return heap


def _reloaded_heap(session: Session) -> Heap:
    with staging(session):
        return heap_to_send(session)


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
