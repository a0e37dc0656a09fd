"""Cutting what is to be summarized into chunks. Nothing is trimmed: what is too large is split."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from ctxgc.engine.keep.authorship import Voice
from ctxgc.engine.prose import shorten
from ctxgc.engine.secrets import redact
from ctxgc.engine.tokens import Meter
from ctxgc.engine.values import Kind, Message, Part


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of one part's text, by characters."""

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
        elif self.voice is Voice.OUTPUT:
            speaker = f"result of {part.tool or 'the command'}"
        return f"[{message.id}] {speaker}{', continued' if self.start else ''}:"


@dataclass(frozen=True, slots=True)
class Chunk:
    spans: tuple[Span, ...]
    tokens: int
    full: bool = True  # false for the remainder, which more messages may yet join

    @property
    def text(self) -> str:
        """As a summarizer reads it: plain text, with no secrets."""
        pieces: list[str] = []
        for _, run in groupby(self.spans, lambda span: (span.message.id, span.part.block)):
            spans = list(run)
            pieces.append(f"{spans[0].heading}\n{''.join(span.text for span in spans)}")
        return "\n\n".join(pieces)


def cut(spans: Iterable[Span], meter: Meter, tokens: int, messages: int = 0) -> Iterator[Chunk]:
    """Chunks of at most `tokens`, and of `messages` if that is set. Reads no further than it must.

    A chunk ends between messages, unless one message is too large for any chunk.
    """
    held: list[Span] = []
    size = count = 0
    for _, run in groupby(spans, lambda span: span.message.id):
        message = [(span, _cost(span, meter, tokens)) for span in run]
        if held and size + sum(cost for _, cost in message) > tokens:
            yield Chunk(tuple(held), size)
            held, size, count = [], 0, 0
        for span, cost in message:
            while size + cost > tokens:
                if not held:
                    head = _head(span, meter, tokens)
                    held, size = [head], _cost(head, meter, tokens)
                    span = replace(span, start=head.end)
                    cost = _cost(span, meter, tokens)
                yield Chunk(tuple(held), size)
                held, size = [], 0
            if span.start < span.end or not span.part.text:
                held.append(span)
                size += cost
        count += 1
        if count == messages and held:
            yield Chunk(tuple(held), size)
            held, size, count = [], 0, 0
    if held:
        yield Chunk(tuple(held), size, full=size >= tokens)


def _cost(span: Span, meter: Meter, most: int) -> int:
    """Exact up to `most`, beyond which it only matters that the span is too large."""
    if span.end - span.start > most * 16:
        return most + 1
    return meter.count(span.part.text[span.start : span.end]) + meter.count(span.heading) + 2


def _head(span: Span, meter: Meter, tokens: int) -> Span:
    """As much of the span as fits, ending at a line or a word if one is near."""
    room = max(1, tokens - meter.count(span.heading) - 3)
    text = span.part.text[span.start : min(span.end, span.start + room * 16)]
    head = meter.head(text, room) or text[:1]
    ends = (head.rfind(gap) + 1 for gap in "\n ")
    length = next((end for end in ends if end > len(head) // 2), len(head))
    return replace(span, end=span.start + length)
