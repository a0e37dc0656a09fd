"""A per-process LRU cache of heaps, so that a turn need not load its whole payload again.

An entry is valid for one session version. Every write raises the version, so writes by other
processes invalidate it too.
"""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial

from django.db import connection, transaction

from ctxgc.engine.heap import Heap
from ctxgc.engine.tokens import TokenMeter
from ctxgc.models import Session
from ctxgc.sessions.heap import empty_heap, heap_to_send, model_of
from ctxgc.sessions.long_writes import after_staging, staging

# About 60 MB, at the few hundred tokens that a message usually has.
MAX_CACHED_TOKENS = 6_000_000
# An image takes far more memory for each token than text does.
MEDIA_WEIGHT = 40
# Loading a payload of this size takes about a twentieth of a second.
LONG_LOAD_TOKENS = 200_000


@dataclass(frozen=True, slots=True)
class _CachedHeap:
    version: int
    key: tuple[object, ...]
    heap: Heap
    weight: int

    @classmethod
    def of(cls, session: Session, version: int, heap: Heap) -> "_CachedHeap":
        media = sum(part.body_tokens for part in heap.parts.values())
        weight = session.payload_tokens + media * MEDIA_WEIGHT + 1_000
        return cls(version, _key(session, heap.meter), heap, weight)


def _key(session: Session, meter: TokenMeter) -> tuple[object, ...]:
    """What may change within a write, before the version does."""
    return session.run_count, session.summary_id, session.rebuilding, meter


_cache: OrderedDict[str, _CachedHeap] = OrderedDict()
_lock = threading.Lock()


def cached_heap(session: Session, *, locked: bool = False) -> Heap:
    """Load the payload's heap, from the cache if it is current.

    A write that has `locked` the session must not have changed parts other than through a run.
    """
    if not session.message_count:
        return empty_heap(session)
    cached, current = _cache.get(session.id), _key(session, model_of(session).meter)
    if cached and (cached.version, cached.key) == (session.version, current):
        heap = empty_heap(session, like=cached.heap)
        if heap.cursor == cached.heap.cursor:
            return heap.with_messages_of(cached.heap)
    if not locked:
        return heap_to_send(session)
    with staging(session, long=session.payload_tokens > LONG_LOAD_TOKENS):
        return heap_to_send(session)


def cache_after_read(session: Session, heap: Heap) -> None:
    """Cache a consistently read heap, unless an open transaction could still roll back."""
    cached = _cache.get(session.id)
    if not connection.in_atomic_block and (cached is None or cached.version < session.version):
        _store(session.id, _CachedHeap.of(session, session.version, heap))


def cache_on_commit(session: Session, heap: Heap) -> None:
    """Cache the heap of an append once it commits. A run in the same write invalidates it."""
    cached = _CachedHeap.of(session, session.version + 1, heap)
    after_staging(lambda: transaction.on_commit(partial(_store, session.id, cached)))


def _store(session_id: str, cached: _CachedHeap) -> None:
    with _lock:
        _cache[session_id] = cached
        _cache.move_to_end(session_id)
        total = sum(each.weight for each in _cache.values())
        while total > MAX_CACHED_TOKENS:
            total -= _cache.popitem(last=False)[1].weight
