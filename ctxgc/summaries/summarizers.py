"""The extractive summarizer and the model summarizer, and their shared interface."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from ctxgc.engine.keep.authorship import Voice
from ctxgc.engine.keep.secrets import redact
from ctxgc.engine.policy import Policy
from ctxgc.engine.summaries import MIN_TOKENS_TO_SUMMARIZE
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.values import Kind
from ctxgc.llm.catalogue import find_model
from ctxgc.llm.client import Completion, EndpointConfig
from ctxgc.llm.failures import ModelFailure, PermanentFailure, PromptTruncated, RequestTooLarge
from ctxgc.llm.replies import (
    CUT_BY_LIMIT,
    CUT_BY_WINDOW,
    ReplyTooLong,
    is_repetitive,
    usable_text,
    validate_summary,
    visible_text,
)
from ctxgc.summaries.chunks import TextSpan, split_into_chunks
from ctxgc.summaries.extractive import summarizer as extractive
from ctxgc.summaries.prompts import RULES_PROMPT, Prompt, memory_prompt, summary_prompt
from ctxgc.summaries.standing_rules import (
    person_messages,
    revise_rules,
    rules_that_fit,
    split_rules,
    with_rules,
)
from ctxgc.summaries.steps import MIN_TOKENS_TO_CONDENSE, BatchStep, SummaryStep

logger = logging.getLogger(__name__)

# Small, because a model that the catalogue lacks is most often a local one.
ASSUMED_WINDOW = 8_000
# Beyond this, calls get slow and summaries get vague.
MAX_BATCH_TOKENS = 48_000
MIN_BATCH_TOKENS = 200
# Our count of a prompt is an estimate unless the model is OpenAI's.
USABLE_SHARE = 0.9
# The conversation that is summarized to test an endpoint.
SAMPLE = """[1] user:
Move the team lunch from Tuesday to Thursday. Keep it under $300, and no seafood.

[2] assistant:
I cancelled Tuesday and booked Olive Yard for Thursday at 12:30, for $240. The reference is OY-4417.

[3] user:
Thanks. Can you also send everyone an invitation?"""

CallModel = Callable[[list[dict[str, str]], int], Completion]


@dataclass(frozen=True, slots=True)
class SummarizerOutput:
    text: str
    prompt: str = ""


class Summarizer(Protocol):
    name: str
    meter: TokenMeter

    def room(self, previous: str) -> int:
        """How many tokens of material one step can take."""

    def write(self, previous: str, step: BatchStep) -> SummarizerOutput:
        """Write a memory or the next summary. After a too-large failure, `room` is smaller."""


class ExtractiveSummarizer:
    name = extractive.NAME

    def __init__(self, meter: TokenMeter, policy: Policy, size: int) -> None:
        self.meter, self.has_note, self.size = meter, policy.uses_tracing, size

    def room(self, previous: str) -> int:
        return extractive.BATCH_TOKENS

    def write(self, previous: str, step: BatchStep) -> SummarizerOutput:
        write = partial(extractive.summarize, step=step, meter=self.meter, has_note=self.has_note)
        if not isinstance(step, SummaryStep):
            return SummarizerOutput(write(previous, size=step.size(self.size)))
        rules, rest = split_rules(previous)  # rules from an earlier version that a model wrote
        rules = rules_that_fit(rules, self.size, self.meter)
        size = self.size - self.meter.count(with_rules(rules, ""))
        return SummarizerOutput(with_rules(rules, write(rest, size=size)))


def summarizer_window_for(target: EndpointConfig, stated: int | None, policy: Policy) -> int:
    return policy.summarizer_window or stated or find_model(target.model).window or ASSUMED_WINDOW


class ModelSummarizer:
    def __init__(
        self, target: EndpointConfig, window: int | None, policy: Policy, size: int, ask: CallModel
    ) -> None:
        model = find_model(target.model)
        self.name, self.meter, self.policy, self.ask = target.model, model.meter, policy, ask
        self.window = summarizer_window_for(target, window, policy)
        self.size = min(size, self.window // 6)
        self.max_batch = MAX_BATCH_TOKENS

    def room(self, previous: str) -> int:
        prompt = summary_prompt(self.policy, self.size)
        fixed = self.measure(prompt.messages(previous, "")) + _reply_room(self.size)
        uses = max(1, "".join(m["content"] for m in prompt.messages("", "\0")).count("\0"))
        room = (int(self.window * USABLE_SHARE) - fixed) // uses
        if room < MIN_BATCH_TOKENS:
            raise PermanentFailure(
                f"the summarizer's window of {self.window:,} tokens leaves no room for material"
            )
        return min(room, self.max_batch)

    def write(self, previous: str, step: BatchStep) -> SummarizerOutput:
        if isinstance(step, SummaryStep):
            return self.fold(redact(previous), step)
        if step.chunk.tokens <= MIN_TOKENS_TO_CONDENSE:
            return SummarizerOutput(step.chunk.text)
        size, source = step.size(self.size), step.chunk.tokens
        return self.condense(memory_prompt, "", step.chunk.text, size, self.size, source)

    def fold(self, previous: str, step: SummaryStep) -> SummarizerOutput:
        """Write the next summary. The default prompt keeps the user's rules apart and verbatim."""
        rules: list[str] = []
        if not self.policy.custom_summary_prompt:
            room = max(MIN_BATCH_TOKENS, self.room(previous) - self.size)
            rules, previous = split_rules(previous)
            rules = self.update_rules(rules, step.spans, room)
        size = self.size - self.meter.count(with_rules(rules, ""))
        # The message trigger may bring less than a summary's headings alone would take.
        source = max(step.source_tokens, MIN_TOKENS_TO_SUMMARIZE) + self.meter.count(previous)
        prompt = partial(summary_prompt, self.policy)
        written = self.condense(prompt, previous, step.text, size, size, source)
        if self.policy.custom_summary_prompt:
            return written
        # The model has read untrusted tool output, so drop any rules section that it wrote.
        return SummarizerOutput(with_rules(rules, split_rules(written.text)[1]), written.prompt)

    def update_rules(self, rules: list[str], spans: Sequence[TextSpan], room: int) -> list[str]:
        """Ask the model to revise the rules, showing it only the user's own messages, if any."""
        user_spans = (s for s in spans if s.voice is Voice.PERSON and s.part.kind is Kind.TEXT)
        for messages in filter(
            None, map(person_messages, split_into_chunks(user_spans, self.meter, room))
        ):
            listed = "\n".join(f"R{place} {rule}" for place, rule in enumerate(rules, 1))
            material = "\n\n".join(f"[{m.message}] {m.speaker}:\n{m.text}" for m in messages)
            with self.shrink_batches_on_overflow(material):
                completion = self.complete(RULES_PROMPT, listed, material, self.size)
            rules = revise_rules(rules, messages, usable_text(completion))
        kept = rules_that_fit(rules, self.size, self.meter)
        if len(kept) < len(rules):
            logger.warning(
                "%d standing rules do not fit in the summary; raise trim_tokens_to_summarize",
                len(rules) - len(kept),
            )
        return kept

    def condense(
        self,
        prompt_for: Callable[[int], Prompt],
        previous: str,
        material: str,
        size: int,
        max_size: int,
        source: int,
    ) -> SummarizerOutput:
        """Summarize `source` tokens in `size`. Retry once if the reply is too long."""

        def attempt(asked: int) -> SummarizerOutput:
            prompt = prompt_for(asked)
            completion = self.complete(prompt, previous, material, size)
            text = validate_summary(completion, self.meter, max_size, source, prompt.sections)
            return SummarizerOutput(text, prompt.template)

        with self.shrink_batches_on_overflow(material):
            try:
                return attempt(min(size, source * 2 // 3))
            except ReplyTooLong:
                return attempt(min(size, source * 2 // 3) // 2)

    @contextmanager
    def shrink_batches_on_overflow(self, material: str) -> Iterator[None]:
        """If the material is too large for the model, lower `room` for later batches."""
        try:
            yield
        except RequestTooLarge as error:
            tokens = self.meter.count(material)
            if min(tokens, self.max_batch) < 2 * MIN_BATCH_TOKENS:
                raise ModelFailure(str(error)) from None
            self.max_batch = min(tokens, self.max_batch) // 2
            if isinstance(error, PromptTruncated):
                logger.warning("Batches for %s are made smaller: %s", self.name, error)
                self.max_batch = min(self.max_batch, error.read // 2)
            raise

    def summarize_sample(self) -> str:
        """Summarize SAMPLE with the usual checks, except that the result may be longer than it."""
        prompt = summary_prompt(self.policy, self.size // 2)
        completion = self.complete(prompt, "", SAMPLE, self.size)
        return validate_summary(completion, self.meter, self.size, self.window, prompt.sections)

    def complete(self, prompt: Prompt, previous: str, material: str, size: int) -> Completion:
        """Get a reply that isn't cut off, retrying with more room: reasoning can use it all up."""
        messages = prompt.messages(previous, material)
        room = _reply_room(size)
        free = int(self.window * USABLE_SHARE) - self.measure(messages)
        max_room = min(free, max(16_000, 2 * room))
        for tokens in (room, max_room) if max_room > room * 1.5 else (room,):
            completion = self.ask(messages, tokens)
            if completion.finish_reason not in (*CUT_BY_LIMIT, *CUT_BY_WINDOW):
                return completion
            if is_repetitive(visible_text(completion)):
                raise ModelFailure("the reply repeats itself in a loop")
            if completion.finish_reason in CUT_BY_WINDOW:
                raise RequestTooLarge(
                    f"the reply was cut off by the window ({completion.finish_reason})"
                )
        cause = f"the reply was cut off at {completion.output_tokens or tokens:,} tokens"
        # If the window was the limit, a smaller batch leaves more of it for the reply.
        raise (
            RequestTooLarge(cause)
            if tokens < self.window // 2 and max_room < 16_000
            else ModelFailure(cause)
        )

    def measure(self, messages: list[dict[str, str]]) -> int:
        return sum(self.meter.count(message["content"]) + 8 for message in messages)


def _reply_room(size: int) -> int:
    return size * 3 // 2 + 100
