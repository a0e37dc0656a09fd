"""Cutting what is to be summarized into chunks. Nothing is trimmed: what is too large is split."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from ctxgc.engine.keep.authorship import Voice
from ctxgc.engine.keep.secrets import redact
from ctxgc.engine.plain_text import shorten
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.values import Kind, Message, Part


@dataclass(frozen=True, slots=True)
class TextSpan:
    """A range of characters in one part's text."""

    message: Message
    part: Part
    voice: Voice
    start: int
    end: int

    @property
    def text(self) -> str:
        return redact(self.part.text, self.start, self.end)

    @property
    def heading(self) -> str:
        part, message = self.part, self.message
        speaker = f"{message.role} {shorten(message.author, 40)}".rstrip()
        if part.kind is Kind.TOOL_CALL:
            speaker = f"assistant calls {part.tool}"
        elif part.kind is Kind.THOUGHT:
            speaker = "assistant thinks"
        elif self.voice is Voice.OUTPUT or part.kind is Kind.TOOL_RESULT:
            speaker = f"result of {part.tool or 'the command'}"
        return f"[{message.id}] {speaker}{', continued' if self.start else ''}:"


@dataclass(frozen=True, slots=True)
class Chunk:
    spans: tuple[TextSpan, ...]
    tokens: int
    full: bool = True  # false for a last chunk that still has room for more messages

    @property
    def text(self) -> str:
        """The text that the summarizer gets: a heading for each block, and secrets redacted."""
        pieces: list[str] = []
        for _, run in groupby(self.spans, lambda span: (span.message.id, span.part.block)):
            spans = list(run)
            pieces.append(f"{spans[0].heading}\n{''.join(span.text for span in spans)}")
        return "\n\n".join(pieces)


def split_into_chunks(
    spans: Iterable[TextSpan], meter: TokenMeter, tokens: int, messages: int = 0
) -> Iterator[Chunk]:
    """Lazily group spans into chunks of at most `tokens`, and at most `messages` if that is set.

    A chunk ends between messages, unless one message is too large for any chunk.
    """
    current: list[TextSpan] = []
    size = count = 0
    for _, run in groupby(spans, lambda span: span.message.id):
        message = [(span, _span_tokens(span, meter, tokens)) for span in run]
        if current and size + sum(cost for _, cost in message) > tokens:
            yield Chunk(tuple(current), size)
            current, size, count = [], 0, 0
        for span, cost in message:
            while size + cost > tokens:
                if not current:
                    head = _head_that_fits(span, meter, tokens)
                    current, size = [head], _span_tokens(head, meter, tokens)
                    span = replace(span, start=head.end)
                    cost = _span_tokens(span, meter, tokens)
                yield Chunk(tuple(current), size)
                current, size = [], 0
            if span.start < span.end or not span.part.text:
                current.append(span)
                size += cost
        count += 1
        if count == messages and current:
            yield Chunk(tuple(current), size)
            current, size, count = [], 0, 0
    if current:
        yield Chunk(tuple(current), size, full=size >= tokens)


def _span_tokens(span: TextSpan, meter: TokenMeter, limit: int) -> int:
    """The span's tokens with its heading. For one far above `limit`, just `limit + 1`."""
    if span.end - span.start > limit * 16:
        return limit + 1
    return meter.count(span.part.text[span.start : span.end]) + meter.count(span.heading) + 2


def _head_that_fits(span: TextSpan, meter: TokenMeter, tokens: int) -> TextSpan:
    """As much of the span as fits, ending at a line or a word if one is near."""
    room = max(1, tokens - meter.count(span.heading) - 3)
    text = span.part.text[span.start : min(span.end, span.start + room * 16)]
    head = meter.head(text, room) or text[:1]
    ends = (head.rfind(gap) + 1 for gap in "\n ")
    length = next((end for end in ends if end > len(head) // 2), len(head))
    return replace(span, end=span.start + length)
