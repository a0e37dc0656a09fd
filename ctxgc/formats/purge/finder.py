"""Search text for purged strings, given only their keyed hashes."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from ctxgc.formats.purge.encodings import ESCAPINGS, Base64Reading, Stretch
from ctxgc.formats.purge.pieces import PIECE_CHARS, fingerprints_of, is_piece, piece_index

# A shape is one keyed bit for each of a string's first bytes. `bytes.find` looks for that, so
# few places have to be hashed.
SHAPE_BYTES = 16
# JSON in a tool's arguments, in a request, in a log.
MOST_ESCAPINGS = 4
SHORTEST_BEFORE_ELLIPSIS = 4


@dataclass(frozen=True, slots=True)
class Trace:
    """The stored hashes of a purged string. With no `pieces`, only the whole string is found."""

    size: int
    shape: str
    digest: str
    pieces: str = ""


def traces_of(string: str, key: bytes) -> set[Trace]:
    """Hash the string as it is, collapsed to one line as in a title, and with "+" for spaces."""
    string = string.replace("\r\n", "\n")
    line = " ".join(string.split())
    variants = {string, string.replace(" ", "+"), line if is_piece(line) else string}
    return {_trace(_lower_bytes(variant), key) for variant in variants}


def keyed_digest(data: bytes, key: bytes) -> str:
    return hashlib.blake2b(data, key=key, digest_size=32).hexdigest()


class Finder:
    """Finds purged strings, ignoring ASCII case, whether plain, escaped or in base64."""

    def __init__(self, traces: Iterable[Trace], key: bytes) -> None:
        self.traces, self.key = frozenset(traces), key
        self.seen: set[str] = set()  # the matches found so far
        pieces = frozenset(trace.pieces for trace in self.traces if trace.pieces)
        self._pieces = piece_index(pieces, key) if pieces else None
        self._whole = [trace for trace in self.traces if not trace.pieces]
        self._min_size = min([PIECE_CHARS, *(trace.size for trace in self._whole)])

    @classmethod
    def of(cls, string: str, key: bytes) -> "Finder":
        finder = cls(traces_of(string, key), key)
        finder.find(string)
        return finder

    def find(self, text: str) -> list[Stretch]:
        """Return the ranges that match, sorted and with overlaps merged."""
        return joined(self._find(text, MOST_ESCAPINGS, {text})) if self.traces else []

    def find_cut(self, text: str) -> list[Stretch]:
        """Like `find`, but also match the start or end of a `seen` string next to an ellipsis."""
        found = self.find(text)
        for string in self.seen if "…" in text else ():
            found += _matches_at_ellipses(text, " ".join(string.split()))
        return joined(found)

    def _find(self, text: str, escapings: int, tried: set[str]) -> list[Stretch]:
        if len(data := _lower_bytes(text)) < self._min_size:
            return []
        found = list(_to_char_ranges(data, self._search(data)))
        encoded = Base64Reading(text)
        if inner := self._search(encoded.data.lower()):
            found += encoded.locate(inner)
        for escaping in ESCAPINGS if escapings else ():
            if (plain := escaping.undo(text)) not in tried:
                tried.add(plain)
                if inner := self._find(plain, escapings - 1, tried):
                    found += escaping.locate(text, inner)
        return found

    def _search(self, data: bytes) -> list[Stretch]:
        found = [*(self._pieces.find(data) if self._pieces else ()), *self._search_whole(data)]
        self.seen.update(data[start:end].decode(errors="ignore") for start, end in found)
        return joined(found)

    def _search_whole(self, data: bytes) -> Iterator[Stretch]:
        shapes = data.translate(_shape_table(self.key)) if self._whole else b""
        for trace in self._whole:
            shape, at = trace.shape.encode(), -1
            while (at := shapes.find(shape, at + 1)) >= 0:
                if keyed_digest(data[at : at + trace.size], self.key) == trace.digest:
                    yield at, at + trace.size


def folded(text: str) -> str:
    """Lower-case A to Z, as the search does."""
    return _decode(_lower_bytes(text))


def _trace(data: bytes, key: bytes) -> Trace:
    digest = keyed_digest(data, key)
    if is_piece(_decode(data)):
        return Trace(len(data), "", digest, fingerprints_of(data, key))
    return Trace(len(data), data[:SHAPE_BYTES].translate(_shape_table(key)).decode(), digest)


def _lower_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass").lower()


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


@lru_cache(maxsize=4)
def _shape_table(key: bytes) -> bytes:
    return bytes(b"01"[byte & 1] for byte in hashlib.shake_256(key).digest(256))


def _to_char_ranges(data: bytes, ranges: list[Stretch]) -> Iterator[Stretch]:
    """Convert sorted byte ranges to character ranges."""
    passed = chars = 0
    for start, end in ranges:
        first = chars + len(_decode(data[passed:start]))
        passed, chars = end, first + len(_decode(data[start:end]))
        yield first, chars


def _matches_at_ellipses(text: str, string: str) -> Iterator[Stretch]:
    text = folded(text)
    for cut in re.finditer("…", text):
        for size in range(min(len(string), len(text)), SHORTEST_BEFORE_ELLIPSIS - 1, -1):
            if text.endswith(string[:size], 0, cut.start()):
                yield cut.start() - size, cut.start()
            if text.startswith(string[-size:], cut.end()):
                yield cut.end(), cut.end() + size


def joined(ranges: list[Stretch]) -> list[Stretch]:
    merged: list[Stretch] = []
    for start, end in sorted(ranges):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
