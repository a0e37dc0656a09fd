"""The top-level values of JSON or JSON Lines text, holding little more than one at a time."""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from ctxgc.errors import BadInput
from ctxgc.formats.files import LONGEST_TEXT, NOT_TEXT, UNDECODED
from ctxgc.formats.values import Record, Skipped

CUT_OFF = "the JSON is cut off"
# How far to look ahead to tell JSON Lines from one value on many lines.
GLANCE_CHARS = 4 * 2**20

# Files that were joined keep their byte-order marks, and old tools end a file with Ctrl-Z.
# JSON that was copied from a chat or an editor brings a fence or a comment.
_GAP = re.compile(r"(?:[\s\ufeff\x1a\x00]+|```\w*|// [^\n]*\n)*+")
_LINES_OF_LISTS = re.compile(r"\[[^\n]*\][ \t\r]*\n\s*\[")
_LINES_OF_OBJECTS = re.compile(r"[^\n]*\n\s*\{[^\n]*\}[ \t\r]*(?:\n\s*\{|\s*\Z)")
# A value that stops this near the end of the text may only be incomplete, as in "tru" or "\u00".
_LONGEST_TOKEN = 12
_DECODER = json.JSONDecoder(strict=False)


class JsonStream:
    def __init__(self, texts: Iterator[str]) -> None:
        self._texts = texts
        self._text, self._at = "", 0
        self._line, self._column = 1, 1
        self._stop: BadInput | None = None

    def holds_json(self) -> bool:
        """Judged by its start. A log that was cut at its head starts in the middle of a line."""
        self._read(GLANCE_CHARS)
        first = self._text[self._after_gap() :][:1]
        if not first and not self._read(1):
            raise self._stop or BadInput("the file is empty")
        return first in "[{" or (first != "#" and self._ahead(_LINES_OF_OBJECTS))

    def texts(self) -> Iterator[str]:
        """All of it, for text that is not JSON."""
        yield self._text
        yield from self._texts
        if self._stop:
            raise self._stop

    def records(self, *, growing: bool = False) -> Iterator[Record | Skipped]:
        """A file that is `growing` may end in the middle of a value."""
        for found in self._records():
            cut = isinstance(found, Skipped) and found.reason == CUT_OFF
            if not (cut and (growing or self._stop)):
                yield found
        if self._stop:
            yield Skipped(f"line {self._line}", self._stop.cause, cut=True)

    def _records(self) -> Iterator[Record | Skipped]:
        if self._next() == "[" and not self._ahead(_LINES_OF_LISTS):
            try:
                yield from self._items()
            except BadInput as error:
                rest = "" if error.cause == CUT_OFF else "; nothing after it could be read"
                yield Skipped(error.place, error.cause + rest, cut=True)
                return
        yield from self._values()

    def _items(self) -> Iterator[Record | Skipped]:
        self._advance(self._at + 1)
        for number in count(1):
            if self._next() == "]":
                break
            yield self._record(f"item {number}")
            if self._next() == "]":
                break
            if self._next() != ",":
                cause = "not valid JSON (expecting ',' delimiter)" if self._next() else CUT_OFF
                raise BadInput(cause, self._place(self._at))
            self._advance(self._at + 1)
        self._advance(self._at + 1)

    def _values(self) -> Iterator[Record | Skipped]:
        first, lines = True, False
        while self._next():
            line = self._line
            try:
                found = self._record(f"line {line}")
            except BadInput as error:
                lines = lines or self._ahead(_LINES_OF_OBJECTS)
                if lines:
                    yield self._damaged_line()
                else:
                    cut = first or not self._skip_to("\n{")
                    yield Skipped(error.place, error.cause, cut=cut)
                    if cut:
                        return
            else:
                lines = self._line == line
                alone = first and not self._next()
                yield Record("", found.value) if alone and isinstance(found, Record) else found
            first = False

    def _damaged_line(self) -> Skipped:
        """Read by itself, so that the fault is not laid on the line that it ran into."""
        end = self._text.find("\n", self._at)
        line = self._text[self._at : end if end >= 0 else None]
        place, cause = f"line {self._line}", "not valid JSON"
        try:
            _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            cause = _cause(error)
        self._skip_to("\n")
        if cause == CUT_OFF and self._next():
            cause = "the line is cut off"
        return Skipped(place, cause, cut=cause == CUT_OFF or (end < 0 and not self._next()))

    def _record(self, place: str) -> Record | Skipped:
        value, end = self._value()
        marked = self._text.find(UNDECODED, self._at, end)
        found = Record(place, value) if marked < 0 else Skipped(self._place(marked), NOT_TEXT)
        self._advance(end)
        return found

    def _value(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                near = len(self._text) - error.pos < _LONGEST_TOKEN
                if not ((near or _cause(error) == CUT_OFF) and self._double()):
                    raise BadInput(_cause(error), self._place(error.pos)) from None
            except (ValueError, RecursionError) as error:
                raise BadInput(_cause(error), f"line {self._line}") from None
            else:
                if end < len(self._text) or not self._double():  # a number may go on
                    return value, end

    def _double(self) -> bool:
        """Reading as much again keeps the time spent on one large value linear."""
        held = len(self._text) - self._at
        if held > LONGEST_TEXT:
            self._texts = iter(())
            cause = f"a record is larger than the limit of {LONGEST_TEXT // 2**20} MB"
            self._stop = BadInput(cause)
            return False
        return self._read(max(1, min(held, LONGEST_TEXT - held)))

    def _read(self, chars: int) -> bool:
        """Whether there was any more. Only then do positions in the text change."""
        more: list[str] = []
        try:
            while chars > 0 and (text := next(self._texts, None)) is not None:
                more.append(text)
                chars -= len(text)
        except BadInput as error:  # what was read up to here is still good
            self._stop = error
        if any(more):
            self._text, self._at = "".join([self._text[self._at :], *more]), 0
        return any(more)

    def _next(self) -> str:
        """Moves to the next character that counts, and gives it; nothing at the end."""
        while True:
            self._advance(self._after_gap())
            if self._at < len(self._text) or not self._read(1):
                return self._text[self._at : self._at + 1]

    def _after_gap(self) -> int:
        gap = _GAP.match(self._text, self._at)
        return gap.end() if gap else self._at

    def _ahead(self, pattern: re.Pattern[str]) -> bool:
        self._read(GLANCE_CHARS - (len(self._text) - self._at))
        return bool(pattern.match(self._text, self._after_gap()))

    def _skip_to(self, mark: str) -> bool:
        while (found := self._text.find(mark, self._at)) < 0:
            self._advance(max(self._at, len(self._text) - len(mark)))
            if not self._read(1):
                self._advance(len(self._text))
                return False
        self._advance(found)
        return True

    def _advance(self, to: int) -> None:
        self._line, self._column = self._position(to)
        self._at = to

    def _position(self, at: int) -> tuple[int, int]:
        if lines := self._text.count("\n", self._at, at):
            return self._line + lines, at - self._text.rfind("\n", self._at, at)
        return self._line, self._column + at - self._at

    def _place(self, at: int) -> str:
        return "line {}, column {}".format(*self._position(at))


def _cause(error: ValueError | RecursionError) -> str:
    if isinstance(error, RecursionError):
        return "nested too deeply"
    if not isinstance(error, json.JSONDecodeError):
        return "holds a number with too many digits"
    rest = error.doc[error.pos : error.pos + 100].strip()
    before = error.doc[max(0, error.pos - 100) : error.pos].rstrip()
    at_end = len(error.doc) - error.pos < 100 and re.fullmatch(r"[\w\\.+-]{0,5}", rest)
    if at_end or error.msg.startswith("Unterminated"):
        return CUT_OFF
    if rest.startswith(("]", "}")) and before.endswith(","):
        return f"not valid JSON (a comma before {rest[:1]!r})"
    return f"not valid JSON ({error.msg.removesuffix(' at').lower()})"
