"""The words of many lines at once, as arrays. A run reads about a million characters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

PASSAGE_WORDS = 8

_SPACE, _SIGN, _DIGIT, _LETTER, _IDEOGRAM = range(5)
_CLASSES = np.full(0x10000, _LETTER, np.uint8)
_CLASSES[:0xC0] = _CLASSES[0x2000:0x2C00] = _CLASSES[0x3000:0x3040] = _SIGN
_CLASSES[0x3040:0xD7B0] = _IDEOGRAM  # scripts in which each character is taken for a word
_CLASSES[:0x21] = _SPACE
_CLASSES[ord("0") : ord("9") + 1] = _DIGIT
_CLASSES[ord("A") : ord("Z") + 1] = _CLASSES[ord("a") : ord("z") + 1] = _CLASSES[ord("_")] = _LETTER

_ODD = 0x9E3779B97F4A7C15
_POWERS = np.array([pow(_ODD, n + 1, 2**64) for n in range(64)], np.uint64)


@dataclass(frozen=True, slots=True)
class Words:
    # For each word:
    line: Ints
    hash: NDArray[np.uint64]
    # For each line:
    size: Floats  # roughly its tokens
    indented: Flags
    numbered: Flags


def read_words(lines: list[str]) -> Words:
    """A number that opens a line is no word, so that a listing matches the code that it shows."""
    text = "\0".join(lines) + "\0\0"
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    classes = _CLASSES[np.minimum(codes, 0xFFFF)]
    lengths = np.fromiter(map(len, lines), np.int64, len(lines)) + 1
    line_starts = np.cumsum(lengths) - lengths
    inside, alone = classes >= _DIGIT, classes == _IDEOGRAM
    joined = inside[:-1] & inside[1:] & ~alone[:-1] & ~alone[1:]
    starts = np.flatnonzero(inside[:-1] & ~np.r_[False, joined[:-1]])
    sizes = np.flatnonzero(inside[:-1] & ~joined) + 1 - starts
    offsets = np.cumsum(sizes) - sizes
    letters = codes[inside]
    places = (np.arange(len(letters)) - np.repeat(offsets, sizes)) & 63
    hashes = np.add.reduceat(letters * _POWERS[places], offsets)
    line = np.searchsorted(line_starts, starts, "right") - 1

    opens = (np.diff(line, prepend=-1) > 0) & (classes[starts] == _DIGIT) & (sizes <= 6)
    opens &= classes[starts + sizes - 1] == _DIGIT
    numbered = np.zeros(len(lines), np.bool_)
    numbered[line[opens]] = True
    signs = np.add.reduceat(classes == _SIGN, line_starts, dtype=np.int64)
    return Words(
        line=line[~opens],
        hash=hashes[~opens],
        size=np.bincount(line, 0.7 + sizes / 12, len(lines)) + 0.5 * signs + 1.0,
        indented=np.isin(codes[line_starts], (ord(" "), ord("\t"))),
        numbered=numbered,
    )


def passages(hashes: NDArray[np.uint64], texts: Ints) -> Ints:
    """For each word, a number for the passage around it, which stops at the ends of its text."""
    spread = np.arange(len(hashes)) + (texts + 1) * PASSAGE_WORDS
    padded = np.zeros(int(spread.max(initial=0)) + 2 * PASSAGE_WORDS, np.uint64)
    padded[spread] = hashes ^ (hashes >> np.uint64(29))
    rolled = np.zeros(len(padded) - PASSAGE_WORDS, np.uint64)
    for step in range(PASSAGE_WORDS):
        rolled += padded[step : step + len(rolled)] * _POWERS[step]
    return numbered(rolled[spread - PASSAGE_WORDS // 2])


def distinct(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Each pair once."""
    pairs = np.sort(first << 32 | second)
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return pairs >> 32, pairs & 0xFFFFFFFF


def numbered(hashes: NDArray[np.uint64]) -> Ints:
    """Small numbers from 0, equal where the hashes are."""
    return np.unique(hashes, return_inverse=True)[1]
