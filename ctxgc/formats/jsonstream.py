"""Stream the top-level values of JSON or JSON Lines, keeping about one in memory at a time."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from ctxgc.errors import BadInput
from ctxgc.formats.files import MAX_TEXT_BYTES, NOT_TEXT, UNDECODED
from ctxgc.formats.values import FileRecord, Skipped

CUT_OFF = "the JSON is cut off"
# How far to look ahead to tell JSON Lines from one value on many lines.
LOOKAHEAD_CHARS = 4 * 2**20

# Files that were joined keep their byte-order marks, and old tools end a file with Ctrl-Z.
# JSON that was copied from a chat or an editor brings a fence or a comment.
_GAP = re.compile(r"(?:[\s\ufeff\x1a\x00]+|```\w*|// [^\n]*\n)*+")
_LINES_OF_LISTS = re.compile(r"\[[^\n]*\][ \t\r]*\n\s*\[")
_LINES_OF_OBJECTS = re.compile(r"[^\n]*\n\s*\{[^\n]*\}[ \t\r]*(?:\n\s*\{|\s*\Z)")
# A parse error this close to the end of the buffer may only mean that more text is needed, as in
# "tru" or "\u00".
_MAX_TOKEN_CHARS = 12
_DECODER = json.JSONDecoder(strict=False)


class JsonStream:
    def __init__(
        self,
        texts: Iterator[str],
        lines_from: int | None = None,
        stands_alone: Callable[[str, Any], bool] = lambda key, item: False,
    ) -> None:
        """With `lines_from`, the text is known to be JSON Lines, and starts at that line.

        An object that is cut off still gives the items of its lists for which `stands_alone` holds.
        """
        self._texts, self._stands_alone = texts, stands_alone
        self._is_lines = lines_from is not None
        self._buffer, self._offset = "", 0
        self._line, self._column = lines_from or 1, 1
        self._fatal_error: BadInput | None = None
        self.ends_early = False  # reading stopped before the end of a value

    def looks_like_json(self) -> bool:
        """Guess from the start of the text. A log whose head was cut off may start mid-line."""
        if self._is_lines:
            return True
        self._read(LOOKAHEAD_CHARS)
        first = self._buffer[self._after_gap() :][:1]
        if not first and not self._read(1):
            raise self._fatal_error or BadInput("the file is empty")
        return first in "[{" or (first != "#" and self._matches_ahead(_LINES_OF_OBJECTS))

    def texts(self) -> Iterator[str]:
        """Yield the whole text unparsed, for a file that is not JSON."""
        yield self._buffer
        yield from self._texts
        if self._fatal_error:
            raise self._fatal_error

    def records(self, *, growing: bool = False) -> Iterator[FileRecord | Skipped]:
        """A file that is `growing` may end in the middle of a value."""
        for found in self._records():
            self.ends_early |= isinstance(found, Skipped) and found.cut
            cut = isinstance(found, Skipped) and found.reason == CUT_OFF
            if not (cut and (growing or self._fatal_error)):
                yield found
        if self._fatal_error:
            self.ends_early = True
            yield Skipped(f"line {self._line}", self._fatal_error.cause, cut=True)

    def _records(self) -> Iterator[FileRecord | Skipped]:
        if not self._is_lines and self._peek() == "[" and not self._matches_ahead(_LINES_OF_LISTS):
            try:
                yield from self._items()
            except BadInput as error:
                rest = "" if error.cause == CUT_OFF else "; nothing after it could be read"
                yield Skipped(error.place, error.cause + rest, cut=True)
                return
        yield from self._values()

    def _items(self) -> Iterator[FileRecord | Skipped]:
        self._advance(self._offset + 1)
        for number in count(1):
            if self._peek() == "]":
                break
            yield self._record(f"item {number}")
            if self._peek() == "]":
                break
            if self._peek() != ",":
                cause = "not valid JSON (expecting ',' delimiter)" if self._peek() else CUT_OFF
                raise BadInput(cause, self._place(self._offset))
            self._advance(self._offset + 1)
        self._advance(self._offset + 1)

    def _values(self) -> Iterator[FileRecord | Skipped]:
        first, lines = not self._is_lines, self._is_lines
        while self._peek():
            line = self._line
            try:
                found = self._record(f"line {line}")
            except BadInput as error:
                lines = lines or self._matches_ahead(_LINES_OF_OBJECTS)
                if lines:
                    yield self._damaged_line()
                else:
                    if first and error.cause == CUT_OFF:
                        yield from self._items_before_cut()
                    cut = first or not self._skip_to("\n{")
                    yield Skipped(error.place, error.cause, cut=cut)
                    if cut:
                        return
            else:
                lines = self._line == line
                alone = first and not self._peek()
                yield (
                    FileRecord("", found.value)
                    if alone and isinstance(found, FileRecord)
                    else found
                )
            first = False

    def _items_before_cut(self) -> Iterator[FileRecord]:
        key = ""
        with suppress(BadInput):  # at the cut
            while (mark := self._peek()) in ("{", ":", ","):
                self._advance(self._offset + 1)
                for found in self._items() if self._peek() == "[" else [self._record("")]:
                    if not isinstance(found, FileRecord):
                        continue
                    if mark != ":":
                        key = found.value
                    elif self._stands_alone(key, found.value):
                        yield found

    def _damaged_line(self) -> Skipped:
        """Skip a bad line. It is parsed alone, so that the error isn't blamed on the next line."""
        end = self._buffer.find("\n", self._offset)
        line = self._buffer[self._offset : end if end >= 0 else None]
        place, cause = f"line {self._line}", "not valid JSON"
        try:
            _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            cause = _describe_error(error)
        self._skip_to("\n")
        if cause == CUT_OFF and self._peek():
            cause = "the line is cut off"
        return Skipped(place, cause, cut=cause == CUT_OFF or (end < 0 and not self._peek()))

    def _record(self, place: str) -> FileRecord | Skipped:
        value, end = self._value()
        bad_byte = self._buffer.find(UNDECODED, self._offset, end)
        found = (
            FileRecord(place, value) if bad_byte < 0 else Skipped(self._place(bad_byte), NOT_TEXT)
        )
        self._advance(end)
        return found

    def _value(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                near_end = len(self._buffer) - error.pos < _MAX_TOKEN_CHARS
                if not ((near_end or _describe_error(error) == CUT_OFF) and self._grow_buffer()):
                    raise BadInput(_describe_error(error), self._place(error.pos)) from None
            except (ValueError, RecursionError) as error:
                raise BadInput(_describe_error(error), f"line {self._line}") from None
            else:
                if end < len(self._buffer) or not self._grow_buffer():  # a number may go on
                    return value, end

    def _grow_buffer(self) -> bool:
        """Double the buffer, which keeps the time to parse one large value linear."""
        buffered = len(self._buffer) - self._offset
        if buffered > MAX_TEXT_BYTES:
            self._texts = iter(())
            cause = f"a record is larger than the limit of {MAX_TEXT_BYTES // 2**20} MB"
            self._fatal_error = BadInput(cause)
            return False
        return self._read(max(1, min(buffered, MAX_TEXT_BYTES - buffered)))

    def _read(self, chars: int) -> bool:
        """Buffer more text. Returns whether there was any; only then do offsets change."""
        more: list[str] = []
        try:
            while chars > 0 and (text := next(self._texts, None)) is not None:
                more.append(text)
                chars -= len(text)
        except BadInput as error:  # what was read up to here is still good
            self._fatal_error = error
        if any(more):
            self._buffer, self._offset = "".join([self._buffer[self._offset :], *more]), 0
        return any(more)

    def _peek(self) -> str:
        """Skip whitespace and return the next character without consuming it, or "" at the end."""
        while True:
            self._advance(self._after_gap())
            if self._offset < len(self._buffer) or not self._read(1):
                return self._buffer[self._offset : self._offset + 1]

    def _after_gap(self) -> int:
        gap = _GAP.match(self._buffer, self._offset)
        return gap.end() if gap else self._offset

    def _matches_ahead(self, pattern: re.Pattern[str]) -> bool:
        self._read(LOOKAHEAD_CHARS - (len(self._buffer) - self._offset))
        return bool(pattern.match(self._buffer, self._after_gap()))

    def _skip_to(self, mark: str) -> bool:
        while (found := self._buffer.find(mark, self._offset)) < 0:
            self._advance(max(self._offset, len(self._buffer) - len(mark)))
            if not self._read(1):
                self._advance(len(self._buffer))
                return False
        self._advance(found)
        return True

    def _advance(self, to: int) -> None:
        self._line, self._column = self._position(to)
        self._offset = to

    def _position(self, at: int) -> tuple[int, int]:
        if lines := self._buffer.count("\n", self._offset, at):
            return self._line + lines, at - self._buffer.rfind("\n", self._offset, at)
        return self._line, self._column + at - self._offset

    def _place(self, at: int) -> str:
        return "line {}, column {}".format(*self._position(at))


def _describe_error(error: ValueError | RecursionError) -> str:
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
