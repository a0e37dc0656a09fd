"""Choosing a summary job's next step: condense a chunk, or update the summary."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice

from ctxgc.engine.policy import Policy
from ctxgc.engine.triggers import Trigger
from ctxgc.summaries.chunks import Chunk, TextSpan

# A chunk up to this size is stored as a memory unchanged: a model call would cost more than it
# saves.
MIN_TOKENS_TO_CONDENSE = 120
# A memory's target size, as a share of its chunk.
MEMORY_SHARE = 0.25


@dataclass(frozen=True, slots=True)
class MemoryText:
    number: int
    text: str
    tokens: int
    source_tokens: int


@dataclass(frozen=True, slots=True)
class MemoryStep:
    """Turn a chunk into a stored memory."""

    chunk: Chunk

    def size(self, summary_size: int) -> int:
        return min(summary_size, max(80, int(self.chunk.tokens * MEMORY_SHARE)))


@dataclass(frozen=True, slots=True)
class SummaryStep:
    """Make the next summary from the previous one and either memories or chunks."""

    memories: tuple[MemoryText, ...] = ()
    chunks: tuple[Chunk, ...] = ()
    memory_spans: tuple[TextSpan, ...] = ()  # the source text of the memories

    @property
    def spans(self) -> tuple[TextSpan, ...]:
        return (*self.memory_spans, *(span for chunk in self.chunks for span in chunk.spans))

    @property
    def text(self) -> str:
        return "\n\n".join([*(m.text for m in self.memories), *(c.text for c in self.chunks)])

    @property
    def source_tokens(self) -> int:
        return sum(m.source_tokens for m in self.memories) + sum(c.tokens for c in self.chunks)


BatchStep = MemoryStep | SummaryStep


def flushes_remainder(trigger: Trigger) -> bool:
    """Whether to summarize a last, partly filled chunk now instead of waiting for more messages."""
    return trigger not in (Trigger.CHUNK, Trigger.EXPIRY)


def max_chunk_tokens(policy: Policy, room: int) -> int:
    return min(policy.memory_chunk_tokens or room, room)


def next_step(
    chunks: Iterator[Chunk],
    memories: Sequence[MemoryText],
    policy: Policy,
    room: int,
    *,
    flush: bool,
) -> BatchStep | None:
    """The next step, or None if there is too little to summarize.

    `memories` are those not yet in the summary, oldest first. `room` is the most tokens that one
    summarizer call can read.
    """
    max_batch = policy.loop_if_memories_exceed
    min_batch = 1 if flush else policy.min_memories_per_summary
    ready = (chunk for chunk in chunks if chunk.full or flush)
    wants_memory = policy.memories and len(memories) < max(max_batch, min_batch)
    if wants_memory and (chunk := next(ready, None)):
        return MemoryStep(chunk)
    if memories:
        count = _count_fitting([memory.tokens for memory in memories[:max_batch]], room)
        waits = len(memories) < min_batch and policy.memories
        return None if waits else SummaryStep(memories=tuple(memories[:count]))
    pending: list[Chunk] = []
    for chunk in islice(ready, max(max_batch, min_batch)):
        pending.append(chunk)
        if len(pending) >= min_batch and sum(chunk.tokens for chunk in pending) > room:
            break
    count = _count_fitting([chunk.tokens for chunk in pending[:max_batch]], room)
    return SummaryStep(chunks=tuple(pending[:count])) if len(pending) >= min_batch else None


def steps_left(
    sizes: Sequence[int], memories: int, policy: Policy, room: int, *, flush: bool
) -> int:
    """Estimate the remaining steps, for a progress bar. `sizes` has each ready chunk's tokens."""
    max_batch = policy.loop_if_memories_exceed
    min_batch = 1 if flush else policy.min_memories_per_summary
    if policy.memories:
        whole, rest = divmod(len(sizes) + memories, max_batch)
        return len(sizes) + whole + (rest >= min_batch)
    steps = start = 0
    while len(sizes) - start >= min_batch:
        steps += 1
        start += _count_fitting(sizes[start : start + max_batch], room)
    return steps + math.ceil(memories / max_batch)


def _count_fitting(sizes: Sequence[int], room: int) -> int:
    """How many of the first items fit in `room`. The first one always counts."""
    return max(1, bisect_right(list(accumulate(sizes)), room))
