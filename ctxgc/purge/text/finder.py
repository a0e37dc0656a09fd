"""Search text for purged strings, given only their keyed hashes."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from ctxgc.formats.hash_chain import keyed_digest
from ctxgc.purge.text.encodings import ESCAPINGS, Base64Decoder, TextRange
from ctxgc.purge.text.pieces import PIECE_CHARS, fingerprints_of, is_distinctive, piece_index

# A shape is one keyed bit for each of a string's first bytes. `bytes.find` looks for that, so
# few places have to be hashed.
SHAPE_BYTES = 16
# JSON in a tool's arguments, in a request, in a log.
MAX_ESCAPE_DEPTH = 4
MIN_CHARS_AT_ELLIPSIS = 4


@dataclass(frozen=True, slots=True)
class StringHashes:
    """The stored hashes of a purged string. With no `pieces`, only the whole string is found."""

    size: int
    shape: str
    digest: str
    pieces: str = ""


def hash_variants(string: str, key: bytes) -> set[StringHashes]:
    """Hash the string as it is, collapsed to one line as in a title, and with "+" for spaces."""
    string = string.replace("\r\n", "\n")
    line = " ".join(string.split())
    variants = {string, string.replace(" ", "+"), line if is_distinctive(line) else string}
    return {_trace(_lower_bytes(variant), key) for variant in variants}


class StringFinder:
    """Finds purged strings, ignoring ASCII case, whether plain, escaped or in base64."""

    def __init__(self, traces: Iterable[StringHashes], key: bytes) -> None:
        self.traces, self.key = frozenset(traces), key
        self.seen: set[str] = set()  # the matches found so far
        pieces = frozenset(trace.pieces for trace in self.traces if trace.pieces)
        self._pieces = piece_index(pieces, key) if pieces else None
        self._whole = [trace for trace in self.traces if not trace.pieces]
        self._min_size = min([PIECE_CHARS, *(trace.size for trace in self._whole)])

    @classmethod
    def of(cls, string: str, key: bytes) -> "StringFinder":
        finder = cls(hash_variants(string, key), key)
        finder.find(string)
        return finder

    def find(self, text: str) -> list[TextRange]:
        """Return the ranges that match, sorted and with overlaps merged."""
        return merge_ranges(self._find(text, MAX_ESCAPE_DEPTH, {text})) if self.traces else []

    def find_with_ellipses(self, text: str) -> list[TextRange]:
        """Like `find`, but also match the start or end of a `seen` string next to an ellipsis."""
        found = self.find(text)
        for string in self.seen if "…" in text else ():
            found += _matches_at_ellipses(text, " ".join(string.split()))
        return merge_ranges(found)

    def _find(self, text: str, escapings: int, tried: set[str]) -> list[TextRange]:
        if len(data := _lower_bytes(text)) < self._min_size:
            return []
        found = list(_to_char_ranges(data, self._search(data)))
        encoded = Base64Decoder(text)
        if inner := self._search(encoded.data.lower()):
            found += encoded.locate(inner)
        for escaping in ESCAPINGS if escapings else ():
            if (plain := escaping.undo(text)) not in tried:
                tried.add(plain)
                if inner := self._find(plain, escapings - 1, tried):
                    found += escaping.locate(text, inner)
        return found

    def _search(self, data: bytes) -> list[TextRange]:
        found = [*(self._pieces.find(data) if self._pieces else ()), *self._search_whole(data)]
        self.seen.update(data[start:end].decode(errors="ignore") for start, end in found)
        return merge_ranges(found)

    def _search_whole(self, data: bytes) -> Iterator[TextRange]:
        shapes = data.translate(_shape_table(self.key)) if self._whole else b""
        for trace in self._whole:
            shape, at = trace.shape.encode(), -1
            while (at := shapes.find(shape, at + 1)) >= 0:
                if keyed_digest(data[at : at + trace.size], self.key) == trace.digest:
                    yield at, at + trace.size


def ascii_lower(text: str) -> str:
    """Lower-case A to Z, as the search does."""
    return _decode(_lower_bytes(text))


def _trace(data: bytes, key: bytes) -> StringHashes:
    digest = keyed_digest(data, key)
    if is_distinctive(_decode(data)):
        return StringHashes(len(data), "", digest, fingerprints_of(data, key))
    return StringHashes(len(data), data[:SHAPE_BYTES].translate(_shape_table(key)).decode(), digest)


def _lower_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass").lower()


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


@lru_cache(maxsize=4)
def _shape_table(key: bytes) -> bytes:
    return bytes(b"01"[byte & 1] for byte in hashlib.shake_256(key).digest(256))


def _to_char_ranges(data: bytes, ranges: list[TextRange]) -> Iterator[TextRange]:
    """Convert sorted byte ranges to character ranges."""
    passed = chars = 0
    for start, end in ranges:
        first = chars + len(_decode(data[passed:start]))
        passed, chars = end, first + len(_decode(data[start:end]))
        yield first, chars


def _matches_at_ellipses(text: str, string: str) -> Iterator[TextRange]:
    text = ascii_lower(text)
    for cut in re.finditer("…", text):
        for size in range(min(len(string), len(text)), MIN_CHARS_AT_ELLIPSIS - 1, -1):
            if text.endswith(string[:size], 0, cut.start()):
                yield cut.start() - size, cut.start()
            if text.startswith(string[-size:], cut.end()):
                yield cut.end(), cut.end() + size


def merge_ranges(ranges: list[TextRange]) -> list[TextRange]:
    merged: list[TextRange] = []
    for start, end in sorted(ranges):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
