"""Finding strings of which only a keyed hash is kept."""

import hashlib
import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

Stretch = tuple[int, int]

# A shape is one keyed bit for each of a string's first bytes. `bytes.find` looks for that, so
# only about one place in 65,536 has to be hashed.
SHAPE_BYTES = 16
# JSON in a tool's arguments, in a request, in a log.
MOST_ESCAPINGS = 4
SHORTEST_PIECE = 4

_ESCAPE = re.compile(
    r"\\u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2}"
    r'|\\u[\da-fA-F]{4}|\\["\\/bfnrt]|\r\n',
    re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Trace:
    """All that is kept of a string."""

    size: int
    shape: str
    digest: str


def trace_of(string: str, key: bytes) -> Trace:
    data = _bytes(string.replace("\r\n", "\n"))
    shape = data[:SHAPE_BYTES].translate(_bits(key)).decode()
    return Trace(len(data), shape, keyed_digest(data, key))


def keyed_digest(data: bytes, key: bytes) -> str:
    return hashlib.blake2b(data, key=key, digest_size=32).hexdigest()


class Finder:
    """Finds them as they are, JSON-escaped, and with A to Z in either case."""

    def __init__(self, traces: Iterable[Trace], key: bytes) -> None:
        self.traces, self.key = set(traces), key
        self.seen: set[str] = set()  # the strings themselves, once they have been come across

    @classmethod
    def of(cls, string: str, key: bytes) -> "Finder":
        finder = cls([trace_of(string, key)], key)
        finder.find(string)
        return finder

    def find(self, text: str) -> list[Stretch]:
        """In order, and with those that overlap joined."""
        return _joined(self._find(text, MOST_ESCAPINGS)) if self.traces else []

    def find_cut(self, text: str) -> list[Stretch]:
        """As `find`, and what an ellipsis has left of a string that has been seen."""
        found = self.find(text)
        for string in self.seen if "…" in text else ():
            found += _pieces(text, " ".join(string.split()))
        return _joined(found)

    def _find(self, text: str, escapings: int) -> list[Stretch]:
        found = list(self._plain(text))
        if escapings and ("\\" in text or "\r" in text):
            plain = _ESCAPE.sub(lambda escape: _unescaped(escape[0]), text)
            if len(plain) < len(text) and (inner := self._find(plain, escapings - 1)):
                found += _before_unescaping(text, inner)
        return found

    def _plain(self, text: str) -> Iterator[Stretch]:
        data = _bytes(text)
        shapes = data.translate(_bits(self.key))
        for trace in self.traces:
            shape, at, passed, chars = trace.shape.encode(), -1, 0, 0
            while (at := shapes.find(shape, at + 1)) >= 0:
                if keyed_digest(candidate := data[at : at + trace.size], self.key) == trace.digest:
                    passed, chars = at, chars + len(_text(data[passed:at]))
                    self.seen.add(string := _text(candidate))
                    yield chars, chars + len(string)


def folded(text: str) -> str:
    """As it is compared."""
    return _text(_bytes(text))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass").lower()


def _text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


@lru_cache(maxsize=4)
def _bits(key: bytes) -> bytes:
    return bytes(b"01"[byte & 1] for byte in hashlib.shake_256(key).digest(256))


@lru_cache(maxsize=4_096)
def _unescaped(escape: str) -> str:
    """Always one character."""
    return "\n" if escape == "\r\n" else str(json.loads(f'"{escape}"'))


def _before_unescaping(text: str, stretches: list[Stretch]) -> Iterator[Stretch]:
    places, shifts = [], [0]
    for escape in _ESCAPE.finditer(text):
        places.append(escape.start() - shifts[-1])
        shifts.append(shifts[-1] + len(escape[0]) - 1)
    for start, end in stretches:
        yield start + shifts[bisect_left(places, start)], end + shifts[bisect_left(places, end)]


def _pieces(text: str, string: str) -> Iterator[Stretch]:
    text = folded(text)
    for cut in re.finditer("…", text):
        for size in range(min(len(string), len(text)), SHORTEST_PIECE - 1, -1):
            if text.endswith(string[:size], 0, cut.start()):
                yield cut.start() - size, cut.start()
            if text.startswith(string[-size:], cut.end()):
                yield cut.end(), cut.end() + size


def _joined(stretches: list[Stretch]) -> list[Stretch]:
    joined: list[Stretch] = []
    for start, end in sorted(stretches):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
