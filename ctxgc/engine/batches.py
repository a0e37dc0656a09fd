"""The batch loop: which step a summary takes next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from ctxgc.engine.chunks import Chunk, Span
from ctxgc.engine.policy import Policy
from ctxgc.engine.triggers import Trigger

# A chunk this small is its own memory: no model could shorten it by enough to pay for the call.
SMALLEST_TO_CONDENSE = 120
# A memory is asked to be this share of its chunk.
MEMORY_SHARE = 0.25


@dataclass(frozen=True, slots=True)
class Memory:
    number: int
    text: str
    tokens: int
    source_tokens: int


@dataclass(frozen=True, slots=True)
class Remember:
    """Turn a chunk into a stored memory."""

    chunk: Chunk

    def size(self, summary_size: int) -> int:
        return min(summary_size, max(80, int(self.chunk.tokens * MEMORY_SHARE)))


@dataclass(frozen=True, slots=True)
class Fold:
    """Make the next summary from the previous one and either memories or chunks."""

    memories: tuple[Memory, ...] = ()
    chunks: tuple[Chunk, ...] = ()
    remembered: tuple[Span, ...] = ()  # what the memories were made from

    @property
    def spans(self) -> tuple[Span, ...]:
        return (*self.remembered, *(span for chunk in self.chunks for span in chunk.spans))

    @property
    def text(self) -> str:
        return "\n\n".join([*(m.text for m in self.memories), *(c.text for c in self.chunks)])

    @property
    def source_tokens(self) -> int:
        return sum(m.source_tokens for m in self.memories) + sum(c.tokens for c in self.chunks)


Step = Remember | Fold


def flushes(trigger: Trigger) -> bool:
    """Whether the remainder is summarized too, in place of waiting for more."""
    return trigger not in (Trigger.CHUNK, Trigger.EXPIRY)


def chunk_tokens(policy: Policy, room: int) -> int:
    return min(policy.memory_chunk_tokens or room, room)


def next_step(
    chunks: Iterator[Chunk], memories: Sequence[Memory], policy: Policy, room: int, *, flush: bool
) -> Step | None:
    """`memories` are those not yet folded, oldest first; `room` is what one call can take."""
    most = policy.loop_if_memories_exceed
    least = 1 if flush else policy.min_memories_per_summary
    ready = (chunk for chunk in chunks if chunk.full or flush)
    if policy.memories and len(memories) < max(most, least) and (chunk := next(ready, None)):
        return Remember(chunk)
    if memories:
        count = _fitting([memory.tokens for memory in memories[:most]], room)
        waits = len(memories) < least and policy.memories
        return None if waits else Fold(memories=tuple(memories[:count]))
    pending: list[Chunk] = []
    for chunk in islice(ready, max(most, least)):
        pending.append(chunk)
        if len(pending) >= least and sum(chunk.tokens for chunk in pending) > room:
            break
    count = _fitting([chunk.tokens for chunk in pending[:most]], room)
    return Fold(chunks=tuple(pending[:count])) if len(pending) >= least else None


def steps_left(
    sizes: Sequence[int], memories: int, policy: Policy, room: int, *, flush: bool
) -> int:
    """For showing progress, from the sizes of the chunks that are ready."""
    most = policy.loop_if_memories_exceed
    least = 1 if flush else policy.min_memories_per_summary
    if policy.memories:
        whole, rest = divmod(len(sizes) + memories, most)
        return len(sizes) + whole + (rest >= least)
    steps = start = 0
    while len(sizes) - start >= least:
        steps, start = steps + 1, start + _fitting(sizes[start : start + most], room)
    return steps + -(-memories // most)


def _fitting(sizes: Sequence[int], room: int) -> int:
    """How many fit, and at least one."""
    total = 0
    for count, size in enumerate(sizes):
        total += size
        if count and total > room:
            return count
    return len(sizes)
