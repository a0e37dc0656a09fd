"""The order in which a client sends its messages, where that is not the order of their ids.

An order lists the first id of each block of messages that are sent together. (1, 7, 4, 9) sends
1 to 3, then 7 and 8, then 4 to 6, and then 9 and all that follow. It is empty for the usual order.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from ctxgc.engine.heap import Heap


def order_of(ids: Sequence[int], recalls: Iterable[int] = ()) -> list[int]:
    """`recalls` are messages that the client never sees. Each goes with the next that it does."""
    ascending = sorted(ids)
    if ascending == list(ids):
        return []
    place = {id: at for at, id in enumerate(ids)}
    for id in recalls:
        if id < ascending[-1]:
            place[id] = place[ascending[bisect_right(ascending, id)]]
    ids, ascending = sorted(place, key=lambda id: (place[id], id)), sorted(place)
    following = dict(pairwise(ascending))
    starts = [ids[0], *(id for before, id in pairwise(ids) if following.get(before) != id)]
    starts += [ascending[-1] + 1] * (ids[-1] != ascending[-1])
    return [1 if id == ascending[0] else id for id in starts]


def sort_key(order: Sequence[int]) -> Callable[[int], tuple[int, int]]:
    """A key that puts message ids in this order."""
    starts = sorted(order) or [1]
    rank = {start: place for place, start in enumerate(order or starts)}
    return lambda id: (rank[starts[bisect_right(starts, id) - 1]], id)


def in_client_order(heap: Heap) -> Heap:
    if not heap.order:
        return heap
    key = sort_key(heap.order)
    return replace(heap, messages=tuple(sorted(heap.messages, key=lambda m: key(m.id))), order=())
