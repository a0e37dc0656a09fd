"""What a collection starts from: the parts that it keeps without weighing them."""

from collections.abc import Callable
from dataclasses import dataclass

from ctxgc.engine import hosted
from ctxgc.engine.heap import Heap
from ctxgc.engine.reasoning import untouchable
from ctxgc.engine.values import Message, Part, Seal, State


@dataclass(frozen=True, slots=True)
class Roots:
    """Part ids, in the order in which they are given up: the tail first, the fixed never."""

    fixed: frozenset[int]  # system text, pins, and a signed turn or a hosted call under way
    task: frozenset[int]
    newest: frozenset[int]
    tail: frozenset[int]

    @property
    def all(self) -> frozenset[int]:
        return self.fixed | self.task | self.newest | self.tail


def find_roots(heap: Heap, keep_last: int | None = None) -> Roots:
    """`keep_last` is the number of messages in the tail, in place of the policy's."""

    def where(test: Callable[[Message, Part], bool]) -> frozenset[int]:
        groups = {part.group for message, part in heap.walk() if test(message, part)}
        return frozenset(p.id for g in groups for p in heap.groups[g] if _may_stay(p))

    cursor = heap.cursor
    keep_last = heap.policy.keep_last_n_messages if keep_last is None else keep_last
    tail_start = cursor.message - keep_last + 1
    running = {call.id for call in hosted.running(heap.messages) if call.live}
    fixed = where(lambda m, p: m.role.instructs or p.state is State.PINNED or p.id in running)
    fixed |= untouchable(heap)
    task = where(lambda m, _: m.task) - fixed
    newest = where(lambda m, _: m.id >= cursor.assistant) - fixed - task
    tail = where(lambda m, _: m.id >= tail_start) - fixed - task - newest
    return Roots(fixed, task, newest, tail)


def _may_stay(part: Part) -> bool:
    if part.state is State.PRUNED:
        return False
    return part.live or part.seal is not Seal.SIGNED
