"""Reading text as it was before it was escaped or encoded, and finding the way back."""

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

Stretch = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Escaping:
    """A way to write one character as several."""

    signs: str  # each escape holds one of these
    pattern: re.Pattern[str]
    read: Callable[[str], str]

    def undo(self, text: str) -> str:
        if not any(sign in text for sign in self.signs):
            return text
        return self.pattern.sub(lambda escape: self.read(escape[0]), text)

    def locate(self, text: str, stretches: Iterable[Stretch]) -> Iterator[Stretch]:
        """Where these stretches of `undo(text)` are in the text."""
        places, shifts = [], [0]
        for escape in self.pattern.finditer(text):
            places.append(escape.start() - shifts[-1])
            shifts.append(shifts[-1] + len(escape[0]) - 1)
        for start, end in stretches:
            yield start + shifts[bisect_left(places, start)], end + shifts[bisect_left(places, end)]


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
_MORE = r"(?:%[89ab][\da-f])"  # a further byte of the same character
_PERCENT = rf"%(?:[0-7][\da-f]|[cd][\da-f]{_MORE}|e[\da-f]{_MORE}{{2}}|f[0-4]{_MORE}{{3}})"
ESCAPINGS = (
    Escaping("\\\r", re.compile(_JSON, re.ASCII), _read_json),
    Escaping("%", re.compile(_PERCENT, re.ASCII | re.IGNORECASE), _read_percent),
)

_DIGIT, _LINE_END, _SPACE = 1, 2, 4
_KINDS = bytes(
    _DIGIT * (char in f"{string.ascii_letters}{string.digits}+/-_")
    + _LINE_END * (char in "\r\n")
    + _SPACE * (char in " \t")
    for char in map(chr, range(256))
)
_STANDARD = bytes.maketrans(b"-_", b"+/")
_SHIFTS = (1, 2, 4)  # these span 8 characters, which is the shortest string in base64


class Base64Reading:
    """All that could be base64 in a text, plain or URL-safe, decoded from each possible start.

    It may be wrapped into lines, and those may be indented.
    """

    def __init__(self, text: str) -> None:
        chars = text.encode("ascii", "replace")
        kinds = np.frombuffer(chars.translate(_KINDS), np.uint8)
        in_run = (kinds & (_DIGIT | _LINE_END)) > 0
        in_run[1:] |= (kinds[1:] == _SPACE) & (kinds[:-1] >= _LINE_END)
        for shift in _SHIFTS:  # leaves the starts of runs that are long enough
            in_run[:-shift] &= in_run[shift:]
            in_run[-shift:] = False
        for shift in _SHIFTS:  # and brings the rest of those runs back
            in_run[shift:] |= in_run[:-shift]
        self._chosen = in_run & (kinds == _DIGIT)
        digits = np.frombuffer(chars, np.uint8)[self._chosen].tobytes().translate(_STANDARD)
        self._length = length = -(-len(digits) // 4) * 4
        padded = digits.ljust(length + 3, b"A")
        self.data = b"".join(binascii.a2b_base64(padded[at : at + length]) for at in range(4))

    def locate(self, stretches: Iterable[Stretch]) -> Iterator[Stretch]:
        """Where these byte ranges of `data` are in the text, line by line."""
        places = np.flatnonzero(self._chosen)
        for start, end in stretches:
            skipped, at = divmod(start * 8, self._length * 6)
            bits = np.array([at, at + (end - start) * 8 - 1])
            first, last = skipped + bits // 6
            own = places[first : last + 1]
            for line in np.split(own, np.flatnonzero(np.diff(own) > 1) + 1):
                if len(line) > 1:  # one alone may belong to another word, and match by chance
                    yield int(line[0]), int(line[-1]) + 1
