"""The words of many lines at once, as arrays. A run reads about a million characters."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

PASSAGE_WORDS = 8
# Lines are split this many at a time, so that the arrays over their characters stay small.
BLOCK_LINES = 1_500

_SPACE, _PUNCTUATION, _DIGIT, _LETTER, _IDEOGRAM = range(5)
_CLASSES = np.full(0x10000, _LETTER, np.uint8)
_CLASSES[:0xC0] = _CLASSES[0x2000:0x2C00] = _CLASSES[0x3000:0x3040] = _PUNCTUATION
_CLASSES[0x3040:0xD7B0] = _IDEOGRAM  # scripts in which each character is taken for a word
_CLASSES[:0x21] = _SPACE
_CLASSES[ord("0") : ord("9") + 1] = _DIGIT
_CLASSES[ord("A") : ord("Z") + 1] = _CLASSES[ord("a") : ord("z") + 1] = _CLASSES[ord("_")] = _LETTER

_HASH_BASE = 0x9E3779B97F4A7C15
_POWERS = np.array([pow(_HASH_BASE, n + 1, 2**64) for n in range(64)], np.uint64)


@dataclass(frozen=True, slots=True)
class Words:
    # For each word:
    line: Ints
    hash: NDArray[np.uint64]
    # For each line:
    size: Floats  # roughly its tokens
    indented: Bools
    numbered: Bools


def split_words(lines: list[str]) -> Words:
    """Split lines into hashed words. Line numbers are skipped, so a listing matches its code."""
    firsts = range(0, len(lines) or 1, BLOCK_LINES)
    blocks = [_split_block(lines[first : first + BLOCK_LINES], first) for first in firsts]
    return Words(*(np.concatenate([getattr(b, f.name) for b in blocks]) for f in fields(Words)))


def _split_block(lines: list[str], first_line: int) -> Words:
    text = "\0".join(lines) + "\0\0"
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    classes = _CLASSES.take(codes, mode="clip")
    lengths = np.fromiter(map(len, lines), np.int64, len(lines)) + 1
    line_starts = np.cumsum(lengths) - lengths
    inside, alone = classes >= _DIGIT, classes == _IDEOGRAM
    joined = inside[:-1] & inside[1:] & ~alone[:-1] & ~alone[1:]
    starts = np.flatnonzero(inside[:-1] & ~np.r_[False, joined[:-1]])
    sizes = np.flatnonzero(inside[:-1] & ~joined) + 1 - starts
    offsets = np.cumsum(sizes) - sizes
    letters = codes[inside]
    places = np.arange(len(letters), dtype=np.int32) - np.repeat(offsets.astype(np.int32), sizes)
    weighted = _POWERS.take(places & 63)
    hashes = np.add.reduceat(np.multiply(weighted, letters, out=weighted), offsets)
    first_words = np.searchsorted(starts, line_starts)
    line = np.repeat(np.arange(len(lines)), np.diff(first_words, append=len(starts)))

    is_line_number = (np.diff(line, prepend=-1) > 0) & (classes[starts] == _DIGIT) & (sizes <= 6)
    is_line_number &= classes[starts + sizes - 1] == _DIGIT
    numbered = np.zeros(len(lines), np.bool_)
    numbered[line[is_line_number]] = True
    punctuation = np.add.reduceat(classes == _PUNCTUATION, line_starts, dtype=np.int32)
    return Words(
        line=line[~is_line_number] + first_line,
        hash=hashes[~is_line_number],
        size=np.bincount(line, 0.7 + sizes / 12, len(lines)) + 0.5 * punctuation + 1.0,
        indented=np.isin(codes[line_starts], (ord(" "), ord("\t"))),
        numbered=numbered,
    )


def passage_ids(hashes: NDArray[np.uint64], texts: Ints) -> Ints:
    """An id for the eight words around each word, within its text. Equal ones share an id."""
    spread = np.arange(len(hashes)) + (texts + 1) * PASSAGE_WORDS
    padded = np.zeros(int(spread.max(initial=0)) + 2 * PASSAGE_WORDS, np.uint64)
    padded[spread] = hashes ^ (hashes >> np.uint64(29))
    rolled = np.zeros(len(padded) - PASSAGE_WORDS, np.uint64)
    for step in range(PASSAGE_WORDS):
        rolled += padded[step : step + len(rolled)] * _POWERS[step]
    return np.unique(rolled[spread - PASSAGE_WORDS // 2], return_inverse=True)[1]


def unique_pairs(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    pairs = np.sort(first << 32 | second)
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return pairs >> 32, pairs & 0xFFFFFFFF
