"""A payload as a model reads it, whichever tool made it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ctxgc.engine.keep.authorship import without_harness
from ctxgc.engine.layout.payload import PayloadEntry, Piece
from ctxgc.engine.names import names_in
from ctxgc.engine.plain_text import part_text
from ctxgc.engine.tokens import MESSAGE_TOKENS, TokenMeter
from ctxgc.engine.values import Kind, Message, Part, Role

PASSAGE_WORDS = 8
# Reasoning is left out, because providers differ in whether the model sees it again.
READABLE_KINDS = (Kind.TEXT, Kind.TOOL_CALL, Kind.TOOL_RESULT)

# In scripts without spaces, each character is a word. Bare numbers are skipped, so that a listing
# with line numbers has the same passages as its code.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?!\d+\b)[^\W{_UNSPACED}]+")
# The two ways in which the note abbreviates a folder that many paths share.
_ROOT = re.compile(r"^(\$\w+) stands for (/\S+)$", re.MULTILINE)
_FILES_IN = re.compile(r"^Files in (/\S*/): (.+)$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class PartPosition:
    """A part, by its message and its position there."""

    message: int
    index: int


class AnalyzedText:
    """A text, with its names and its passages: every run of eight words, as a hash."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(names_in(self.text))

    @cached_property
    def passages(self) -> frozenset[int]:
        return frozenset(_hashes(_WORD.findall(self.text)))

    def located_passages(self) -> Iterator[tuple[int, int, int]]:
        """Each passage in order, with where it starts and ends."""
        words = list(_WORD.finditer(self.text))
        for at, passage in enumerate(_hashes([word[0] for word in words])):
            yield passage, words[at].start(), words[at + PASSAGE_WORDS - 1].end()


def _hashes(words: list[str]) -> Iterator[int]:
    return map(hash, zip(*(words[n:] for n in range(PASSAGE_WORDS)), strict=False))


def single_spaced(text: str) -> str:
    return " ".join(text.split())


def _with_full_paths(text: str) -> str:
    for variable, folder in _ROOT.findall(text):
        text = text.replace(f"{variable}/", f"{folder}/")
    return _FILES_IN.sub(lambda m: " ".join(m[1] + path for path in m[2].split()), text)


@dataclass(frozen=True)
class SentMessage:
    """One message of a payload. Equal ones are identical to a provider's cache."""

    role: Role
    sent: tuple[str, ...]
    tokens: int
    calls: tuple[str, ...] = ()
    answers: str = ""  # for a result, the id of its call
    readings: tuple[AnalyzedText, ...] = field(default=(), compare=False)
    # For an assistant's message, each call's tool and arguments, and its text under no tool.
    written: tuple[tuple[str, str], ...] = field(default=(), compare=False)

    @cached_property
    def text(self) -> str:
        return " ".join(self.rows)

    @cached_property
    def lowered(self) -> str:
        return self.text.lower()

    @cached_property
    def typed(self) -> str:
        """The text without what a harness put in it."""
        return single_spaced(without_harness(self.text))

    @cached_property
    def rows(self) -> list[str]:
        rows = (row for reading in self.readings for row in reading.text.splitlines())
        return list(filter(None, map(single_spaced, rows)))


class PayloadReader:
    """Converts payloads for scoring. Each text is analysed once, however many payloads hold it."""

    def __init__(self, meter: TokenMeter) -> None:
        self.meter = meter
        self._readings: dict[tuple[Kind, str], AnalyzedText] = {}
        self._counts: dict[tuple[Kind, str, str], int] = {}
        self._last: dict[int, tuple[PayloadEntry, SentMessage]] = {}

    def reading(self, part: Part, text: str) -> AnalyzedText:
        if (key := (part.kind, text)) not in self._readings:
            self._readings[key] = AnalyzedText(part_text(part, text))
        return self._readings[key]

    def entries(self, entries: Sequence[PayloadEntry]) -> list[SentMessage]:
        """Convert one of our own payloads, reusing the entries that the previous one also had."""
        last = self._last
        self._last = {id(e): last.get(id(e)) or (e, self._convert(e)) for e in entries}
        return [self._last[id(entry)][1] for entry in entries]

    def messages(self, messages: Iterable[Message]) -> list[SentMessage]:
        """Convert another tool's payload as it is, without repairing it."""
        payload: list[SentMessage] = []
        for message in messages:
            pieces = [Piece(p.kind, p.text, p, message, p.call_id) for p in message.parts]
            results = [PayloadEntry(Role.TOOL, (p,)) for p in pieces if p.kind is Kind.TOOL_RESULT]
            payload.extend(map(self._convert, results))
            others = tuple(piece for piece in pieces if piece.kind is not Kind.TOOL_RESULT)
            if others or not results:
                payload.append(self._convert(PayloadEntry(message.role, others, message)))
        return payload

    def written(self, pieces: Iterable[tuple[Part | None, str]]) -> tuple[tuple[str, str], ...]:
        """(tool, arguments) for each call and ("", text) for the text, as they are sent."""
        calls, texts = [], []
        for part, text in pieces:
            if part is None or part.kind is Kind.TEXT:
                texts.append(text)
            elif part.kind is Kind.TOOL_CALL:
                calls.append((part.tool, self.reading(part, text).text))
        said = single_spaced(" ".join(texts))
        return (("", said), *calls) if said else tuple(calls)

    def _convert(self, entry: PayloadEntry) -> SentMessage:
        pieces = entry.pieces
        readings = [
            self.reading(piece.part, piece.text) if piece.part else AnalyzedText(piece.text)
            for piece in pieces
            if piece.kind in READABLE_KINDS
        ]
        if entry.role is Role.USER:
            both = ((each.text, _with_full_paths(each.text)) for each in readings)
            readings += [AnalyzedText(full) for text, full in both if full != text]
        own = pieces if entry.role is Role.ASSISTANT else ()
        return SentMessage(
            role=entry.role,
            sent=tuple(piece.text for piece in pieces),
            tokens=MESSAGE_TOKENS + sum(map(self._count, pieces)),
            calls=tuple(piece.call_id for piece in pieces if piece.kind is Kind.TOOL_CALL),
            answers=pieces[0].call_id if pieces and entry.role is Role.TOOL else "",
            readings=tuple(readings),
            written=self.written((piece.part, piece.text) for piece in own),
        )

    def _count(self, piece: Piece) -> int:
        if (part := piece.part) is None:
            return self.meter.count(piece.text)
        if part.id and piece.text == (part.text if part.live else part.placement.stub):
            return part.sent_tokens
        if (key := (part.kind, part.tool, piece.text)) not in self._counts:
            self._counts[key] = self.meter.count_as(part, piece.text)
        return self._counts[key] + (part.body_tokens if part.live else 0)
