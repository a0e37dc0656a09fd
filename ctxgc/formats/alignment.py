"""Pairs the messages that a client sends with the stored ones, by their hashes."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from ctxgc.engine.values import Role

# Of stored messages that are all alike, such as "ok", only this many are tried for a pair.
MAX_ALIKE = 20


class Hashed(Protocol):
    """See `hash_chain.Identity`."""

    @property
    def role(self) -> Role: ...
    @property
    def digest(self) -> str: ...
    @property
    def handle(self) -> str: ...


class SystemMessage(NamedTuple):
    id: int  # or, for one that is sent, its position
    shape: str  # everything but its text
    text: str
    after: int | None  # the id of the message before it: 0 for none, None for a new one


def pair_messages(stored: Sequence[Hashed], sent: Sequence[Hashed]) -> dict[int, int]:
    """For each index in `sent`, the index of the same message in `stored`, if it has one.

    The two of a pair have different digests if the client has revised the message.
    """
    if [each.digest for each in stored] == [each.digest for each in sent[: len(stored)]]:
        return dict(enumerate(range(len(stored))))  # the usual turn
    pairing = _Pairing(stored, sent)
    pairing.pair_equal()
    pairing.pair_revised()
    pairing.drop_chance_pairs()
    return dict(sorted(pairing.pairs.items()))


class _Pairing:
    def __init__(self, stored: Sequence[Hashed], sent: Sequence[Hashed]) -> None:
        self.stored, self.sent = stored, sent
        self.pairs: dict[int, int] = {}
        self.taken: set[int] = set()

    def pair_equal(self) -> None:
        """Pair runs of equal messages: the common start first, and then the longest."""
        self._pair(self._run(0, 0, 1, _equal))
        alike: defaultdict[str, list[int]] = defaultdict(list)
        for index in set(range(len(self.stored))) - self.taken:
            alike[self.stored[index].digest].append(index)
        previous = -1
        for at, message in enumerate(self.sent):
            if at not in self.pairs and (indexes := sorted(alike.get(message.digest, ()))):
                split = bisect_right(indexes, previous)
                nearest = (indexes[split:] + indexes[:split])[:MAX_ALIKE]
                self._pair(max((self._run(at, index, 1, _equal) for index in nearest), key=len))
            previous = self.pairs.get(at, previous)

    def pair_revised(self) -> None:
        """Beside a pair, the same call ids or the same place make a message the same."""
        for step in (-1, 1):
            for at, index in list(self.pairs.items()):
                self._pair(self._run(at + step, index + step, step, _same_calls))
        if not self.pairs and self.sent:  # a window that starts at the newest reply
            self._pair(self._run(0, len(self.stored) - 1, 1, _same_calls))
        before = (-1, -1)
        for at, index in sorted(self.pairs.items()):
            if at - before[0] == index - before[1]:
                gap = self._run(before[0] + 1, before[1] + 1, 1, _same_role)
                self._pair(gap if len(gap) == at - before[0] - 1 else [])
            before = at, index

    def drop_chance_pairs(self) -> None:
        """After the last reply, a message that is not in its old place is new, as "yes" may be."""
        replies = (at for at in self.pairs if self.sent[at].role is Role.ASSISTANT)
        last, in_place = max(replies, default=-1), True
        for at in range(last + 1, len(self.sent)):
            follows = self.pairs.get(at) == self.pairs.get(at - 1, -1) + 1
            both = (self.stored[self.pairs[at]], self.sent[at]) if follows else None
            in_place = in_place and bool(both and (_equal(*both) or _same_calls(*both)))
            if not in_place:
                self.pairs.pop(at, None)

    def _run(
        self, at: int, index: int, step: int, same: Callable[[Hashed, Hashed], bool]
    ) -> list[tuple[int, int]]:
        run = []
        while (
            0 <= at < len(self.sent)
            and 0 <= index < len(self.stored)
            and not (at in self.pairs or index in self.taken)
            and same(self.stored[index], self.sent[at])
        ):
            run.append((at, index))
            at, index = at + step, index + step
        return run

    def _pair(self, run: list[tuple[int, int]]) -> None:
        self.pairs.update(run)
        self.taken.update(index for _, index in run)


def _equal(stored: Hashed, sent: Hashed) -> bool:
    return stored.digest == sent.digest


def _same_calls(stored: Hashed, sent: Hashed) -> bool:
    return bool(sent.handle) and stored.handle == sent.handle


def _same_role(stored: Hashed, sent: Hashed) -> bool:
    return stored.role == sent.role


def pair_system_messages(
    stored: Sequence[SystemMessage], sent: Sequence[SystemMessage]
) -> dict[int, int]:
    """For each sent one's position, the stored one with its text or, failing that, its place."""
    likenesses: list[Callable[[SystemMessage], object]] = [
        lambda each: (each.shape, each.text, each.after),
        lambda each: (each.shape, each.text),
        lambda each: (each.shape, each.after),
    ]
    pairs: dict[int, int] = {}
    for likeness in likenesses:
        free: defaultdict[object, list[int]] = defaultdict(list)
        taken = set(pairs.values())
        for each in reversed(stored):
            free[likeness(each)] += [each.id] * (each.id not in taken)
        for each in sent:
            if each.id not in pairs and free[likeness(each)]:
                pairs[each.id] = free[likeness(each)].pop()
    return pairs
