"""The heaps of the sessions in use, so that a turn need not read its whole payload again.

A heap is kept under its session's version, which every write moves on, so other processes'
writes are seen too.
"""

import threading
from collections import OrderedDict
from dataclasses import dataclass, replace
from functools import partial

from django.db import connection, transaction

from ctxgc.engine.heap import Heap
from ctxgc.models import Session
from ctxgc.queries.heap import empty_heap, heap_to_send

# About 60 MB, at the few hundred tokens that a message usually has.
MOST_TOKENS = 6_000_000
# An image takes far more memory for each token than text does.
MEDIA_WEIGHT = 40


@dataclass(frozen=True, slots=True)
class _Kept:
    version: int
    run_count: int
    heap: Heap
    weight: int

    @classmethod
    def of(cls, session: Session, version: int, heap: Heap) -> "_Kept":
        media = sum(part.body_tokens for part in heap.parts.values())
        weight = session.payload_tokens + media * MEDIA_WEIGHT + 1_000
        return cls(version, session.run_count, heap, weight)


_kept: OrderedDict[str, _Kept] = OrderedDict()
_lock = threading.Lock()


def recent_heap(session: Session) -> Heap:
    """As `heap_to_send`. Within a write, only until that has changed parts other than by a run."""
    kept, heap = _kept.get(session.id), empty_heap(session)
    if not session.message_count:
        return heap
    current = (session.version, session.run_count, heap.cursor, heap.meter)
    if kept and (kept.version, kept.run_count, kept.heap.cursor, kept.heap.meter) == current:
        return replace(heap, messages=kept.heap.messages, memo=kept.heap.memo)
    return heap_to_send(session)


def keep_read_heap(session: Session, heap: Heap) -> None:
    """Keeps one that was read with no run in between, unless a write might still be undone."""
    kept = _kept.get(session.id)
    if not connection.in_atomic_block and (kept is None or kept.version < session.version):
        _keep(session.id, _Kept.of(session, session.version, heap))


def keep_heap(session: Session, heap: Heap) -> None:
    """Keeps it once the write that has just appended to it is committed, if that has no run."""
    transaction.on_commit(partial(_keep, session.id, _Kept.of(session, session.version + 1, heap)))


def _keep(session_id: str, kept: _Kept) -> None:
    with _lock:
        _kept[session_id] = kept
        _kept.move_to_end(session_id)
        total = sum(each.weight for each in _kept.values())
        while total > MOST_TOKENS:
            total -= _kept.popitem(last=False)[1].weight
