"""Running a recorded conversation through a policy, turn by turn, in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from ctxgc.engine.collection import lookback_start, message_sizes
from ctxgc.engine.heap import Heap
from ctxgc.engine.intake import append_to_heap
from ctxgc.engine.keep.authorship import voices_by_part
from ctxgc.engine.keep.conversation import files_said_unchanged
from ctxgc.engine.keep.note import note_source_ids
from ctxgc.engine.keep.roots import find_roots
from ctxgc.engine.keep.rules import MAX_READS
from ctxgc.engine.layout.build import build_payload, measure_payload
from ctxgc.engine.layout.payload import Payload
from ctxgc.engine.plan import Plan, due_trigger, make_plan
from ctxgc.engine.summaries import labelled_summary, max_summary_tokens, summary_trigger
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Coverage, Fate, Kind, Message, Role
from ctxgc.summaries.chunks import TextSpan, split_into_chunks
from ctxgc.summaries.extractive import summarizer
from ctxgc.summaries.steps import (
    MIN_TOKENS_TO_CONDENSE,
    MemoryText,
    SummaryStep,
    flushes_remainder,
    max_chunk_tokens,
    next_step,
)

# The approximate size of a summarizer's instructions.
PROMPT_TOKENS = 250


@dataclass(frozen=True, slots=True)
class ReplayTurn:
    """The payload that was sent to get one assistant message, and the runs that came before it."""

    payload: Payload
    runs: tuple[Plan, ...]
    # The tokens in and out of each call that a model would have needed to write the summaries.
    calls: tuple[tuple[int, int], ...] = ()


def replay(heap: Heap, history: Iterable[Message]) -> Iterator[ReplayTurn]:
    """Yield a turn for each assistant message, after appending all that precedes it.

    The built-in summarizer writes the summaries, and each is ready before the next request.
    """
    session = _ReplaySession(heap)
    unsent: list[Message] = []
    for message in history:
        if message.role is Role.ASSISTANT:
            yield session.turn(unsent)
            unsent = []
        unsent.append(message)


class _ReplaySession:
    """An in-memory stand-in for a live session's database rows and summary worker."""

    def __init__(self, heap: Heap) -> None:
        self.heap = heap
        self.seen: dict[int, Message] = {}  # every message, as it last stood in the heap
        self.summary = ""
        self.memories: list[tuple[MemoryText, tuple[TextSpan, ...]]] = []
        self.consumed: dict[int, int] = {}
        self.calls: list[tuple[int, int]] = []

    def turn(self, messages: list[Message]) -> ReplayTurn:
        self.heap, self.calls = append_to_heap(self.heap, messages), []
        runs = [self.run()]
        trigger = runs[0].summary_trigger if runs[0] else None
        if trigger := trigger or summary_trigger(self.heap, measure_payload(self.heap)):
            self.summarize(trigger)
            runs.append(self.run())
        payload = build_payload(self.heap, sending=True)
        return ReplayTurn(payload, tuple(filter(None, runs)), tuple(self.calls))

    def run(self) -> Plan | None:
        if not due_trigger(self.heap, measure_payload(self.heap)):
            return None
        plan = make_plan(self.load_for_run())
        self.heap = plan.heap
        return None if plan.empty else plan

    def load_for_run(self) -> Heap:
        """The heap as storage would load it for a run."""
        heap = self.heap
        start = lookback_start(heap, message_sizes(heap))
        wanted = {p.group for p in heap.parts.values() if p.present}
        wanted |= {heap.parts[id].group for id in note_source_ids(heap.notes.note, ())}
        if heap.policy.enabled:
            wanted |= {p.group for p in heap.parts.values() if p.coverage is not Coverage.SUMMARY}
        self.seen |= {message.id: message for message in heap.messages}
        for tool, name in files_said_unchanged(heap):
            calls = (p for m in self.seen.values() for p in m.parts if p.kind is Kind.TOOL_CALL)
            reads = [call.group for call in calls if call.tool == tool and name in call.text]
            wanted.update(reads[-MAX_READS:])
        messages = (
            m
            for m in self.seen.values()
            if m.id >= start or m.task or any(p.group in wanted for p in m.parts)
        )
        return replace(heap, messages=tuple(messages))

    def summarize(self, trigger: Trigger) -> None:
        policy, meter, size = self.heap.policy, self.heap.meter, max_summary_tokens(self.heap)
        room = summarizer.BATCH_TOKENS
        write = partial(summarizer.summarize, meter=meter, has_note=policy.uses_tracing)
        while True:
            limit = max_chunk_tokens(policy, room)
            chunks = split_into_chunks(
                self.pending_spans(), meter, limit, policy.max_messages_between_chunks
            )
            memories = [memory for memory, _ in self.memories]
            step = next_step(chunks, memories, policy, room, flush=flushes_remainder(trigger))
            if step is None:
                return
            if isinstance(step, SummaryStep):
                self.save_summary(step, write(self.summary, step, size))
            else:
                text = write("", step, step.size(size))
                memory = MemoryText(0, text, meter.count(text), step.chunk.tokens)
                self.memories.append((memory, step.chunk.spans))
                if step.chunk.tokens > MIN_TOKENS_TO_CONDENSE:
                    self.calls.append((PROMPT_TOKENS + step.chunk.tokens, memory.tokens))
                self.mark_covered(step.chunk.spans, Coverage.MEMORY)

    def save_summary(self, step: SummaryStep, text: str) -> None:
        count = len(step.memories)
        remembered = [span for _, spans in self.memories[:count] for span in spans]
        del self.memories[:count]
        self.mark_covered([*remembered, *step.spans], Coverage.SUMMARY)
        self.summary, earlier = text, self.heap.ready.tokens
        ready = labelled_summary(text, self.heap.ready.version + 1, self.heap.meter)
        self.heap = replace(self.heap, ready=ready)
        material = sum(m.tokens for m in step.memories) + sum(c.tokens for c in step.chunks)
        self.calls.append((PROMPT_TOKENS + earlier + material, self.heap.ready.tokens))

    def mark_covered(self, spans: Iterable[TextSpan], coverage: Coverage) -> None:
        whole = []
        for span in spans:
            self.consumed[span.part.id] = max(span.end, self.consumed.get(span.part.id, 0))
            if span.end == len(span.part.text):
                whole.append(span.part.id)
        self.heap = self.heap.with_coverage(whole, coverage)

    def pending_spans(self) -> Iterator[TextSpan]:
        heap = self.heap
        roots, voice = find_roots(heap).all, voices_by_part(heap.messages)
        for message, part in heap.walk():
            wanted = heap.policy.replaces_with_summary or part.fate in (Fate.MASKED, Fate.COLLECTED)
            wanted &= not message.role.is_system
            if wanted and part.coverage is Coverage.NONE and part.id not in roots:
                start = self.consumed.get(part.id, 0)
                yield TextSpan(message, part, voice[part.id], start, len(part.text))
