"""Decode escaped or base64 text, and map positions in the result back to the original."""

import binascii
import json
import re
import string
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

import numpy as np

TextRange = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Escaping:
    """A way to write one character as several."""

    signs: str  # every escape contains one of these characters
    pattern: re.Pattern[str]
    read: Callable[[str], str]

    def undo(self, text: str) -> str:
        if not any(sign in text for sign in self.signs):
            return text
        return self.pattern.sub(lambda escape: self.read(escape[0]), text)

    def locate(self, text: str, ranges: Iterable[TextRange]) -> Iterator[TextRange]:
        """Map ranges in `undo(text)` to ranges in `text`."""
        starts, shifts = [], [0]
        for escape in self.pattern.finditer(text):
            starts.append(escape.start() - shifts[-1])
            shifts.append(shifts[-1] + len(escape[0]) - 1)
        for start, end in ranges:
            yield start + shifts[bisect_left(starts, start)], end + shifts[bisect_left(starts, end)]


@lru_cache(maxsize=4_096)
def _read_json(escape: str) -> str:
    return "\n" if escape == "\r\n" else str(json.loads(f'"{escape}"'))


@lru_cache(maxsize=4_096)
def _read_percent(escape: str) -> str:
    return unquote(escape)[0]  # bytes that are not UTF-8 give several replacement characters


_JSON = (
    r"\\u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2}"
    r'|\\u[\da-fA-F]{4}|\\["\\/bfnrt]|\r\n'
)
_TAIL = r"(?:%[89ab][\da-f])"  # a UTF-8 continuation byte
_PERCENT = rf"%(?:[0-7][\da-f]|[cd][\da-f]{_TAIL}|e[\da-f]{_TAIL}{{2}}|f[0-4]{_TAIL}{{3}})"
ESCAPINGS = (
    Escaping("\\\r", re.compile(_JSON, re.ASCII), _read_json),
    Escaping("%", re.compile(_PERCENT, re.ASCII | re.IGNORECASE), _read_percent),
)

_DIGIT, _LINE_END, _SPACE = 1, 2, 4
_CHAR_CLASSES = bytes(
    _DIGIT * (char in f"{string.ascii_letters}{string.digits}+/-_")
    + _LINE_END * (char in "\r\n")
    + _SPACE * (char in " \t")
    for char in map(chr, range(256))
)
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_SHIFTS = (1, 2, 4)  # these span 8 characters, which is the shortest string in base64


class Base64Decoder:
    """Decodes anything in a text that could be base64, at each of the four alignments.

    It may be plain or URL-safe, wrapped into lines, and indented.
    """

    def __init__(self, text: str) -> None:
        chars = text.encode("ascii", "replace")
        classes = np.frombuffer(chars.translate(_CHAR_CLASSES), np.uint8)
        in_run = (classes & (_DIGIT | _LINE_END)) > 0
        in_run[1:] |= (classes[1:] == _SPACE) & (classes[:-1] >= _LINE_END)
        for shift in _SHIFTS:  # leaves the starts of runs that are long enough
            in_run[:-shift] &= in_run[shift:]
            in_run[-shift:] = False
        for shift in _SHIFTS:  # and brings the rest of those runs back
            in_run[shift:] |= in_run[:-shift]
        self._is_digit = in_run & (classes == _DIGIT)
        digits = np.frombuffer(chars, np.uint8)[self._is_digit].tobytes().translate(_FROM_URL_SAFE)
        self._length = length = -(-len(digits) // 4) * 4
        padded = digits.ljust(length + 3, b"A")
        self.data = b"".join(binascii.a2b_base64(padded[at : at + length]) for at in range(4))

    def locate(self, ranges: Iterable[TextRange]) -> Iterator[TextRange]:
        """Map byte ranges in `data` to ranges in the text, one for each line."""
        positions = np.flatnonzero(self._is_digit)
        for start, end in ranges:
            skipped, at = divmod(start * 8, self._length * 6)
            bits = np.array([at, at + (end - start) * 8 - 1])
            first, last = skipped + bits // 6
            matched = positions[first : last + 1]
            for line in np.split(matched, np.flatnonzero(np.diff(matched) > 1) + 1):
                if len(line) > 1:  # a lone character may belong to another word
                    yield int(line[0]), int(line[-1]) + 1
