"""Find any 20 consecutive characters of a purged string, without storing the string.

What is kept is a fingerprint of every 16 bytes in a row: half of their AES block, under the secret
key. Without the key, fingerprints say nothing but how many there are. AES serves as the keyed hash
because one call does a whole text, however many strings have been purged.
"""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from ctxgc.purge.text.reserved_words import is_reserved

PIECE_CHARS = 20
_BLOCK_BYTES = 16
# Every piece holds a whole block that starts at a multiple of this, so only those are tried first.
_STEP = PIECE_CHARS - _BLOCK_BYTES + 1
_FILTER_SIZE = 2**20
_BATCH_BLOCKS = 2**14
_WITHOUT_LAYOUT = str.maketrans("", "", " \t\r\n-=_*#~")


def is_distinctive(text: str) -> bool:
    """Whether text is distinctive enough to match. Whitespace and ruled lines count for little."""
    return (
        len(text) >= PIECE_CHARS
        and len(text.translate(_WITHOUT_LAYOUT)) >= PIECE_CHARS // 2
        and not is_reserved(text)
    )


def fingerprints_of(data: bytes, key: bytes) -> str:
    """The fingerprints in base64, sorted so that their order reveals nothing."""
    return base64.b64encode(np.unique(_fingerprints(_blocks(data), _cipher(key))).data).decode()


class PieceIndex:
    def __init__(self, stored: Iterable[str], key: bytes) -> None:
        self.cipher = _cipher(key)
        self.known = np.unique(np.frombuffer(b"".join(map(base64.b64decode, stored)), "<u8"))
        self.filter = np.zeros(_FILTER_SIZE, bool)
        self.filter[self.known & (_FILTER_SIZE - 1)] = True

    def find(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Yield the byte range of each match, extended as far as it goes."""
        if len(data) < PIECE_CHARS:
            return
        blocks = _blocks(data)
        if not len(hits := self._matching_indexes(blocks[::_STEP]) * _STEP):
            return
        near = np.unique((hits[:, None] + np.arange(1 - _STEP, _STEP)).clip(0, len(blocks) - 1))
        starts = near[self._matching_indexes(blocks[near])]
        for run in np.split(starts, np.flatnonzero(np.diff(starts) > 1) + 1):
            start, end = _whole_characters(data, int(run[0]), int(run[-1]) + _BLOCK_BYTES)
            if is_distinctive(data[start:end].decode(errors="ignore")):
                yield start, end

    def _matching_indexes(self, blocks: NDArray[np.void]) -> NDArray[np.intp]:
        found = []
        for at in range(0, len(blocks), _BATCH_BLOCKS):
            values = _fingerprints(blocks[at : at + _BATCH_BLOCKS], self.cipher)
            likely = np.flatnonzero(self.filter[values.view("<i8") & (_FILTER_SIZE - 1)])
            nearest = self.known.take(self.known.searchsorted(values[likely]), mode="clip")
            found.append(at + likely[nearest == values[likely]])
        return np.concatenate(found)


@lru_cache(maxsize=16)
def piece_index(stored: frozenset[str], key: bytes) -> PieceIndex:
    return PieceIndex(stored, key)


def _cipher(key: bytes) -> Cipher[modes.ECB]:
    own_key = hashlib.blake2b(key=key, person=b"pieces", digest_size=16).digest()
    return Cipher(algorithms.AES(own_key), modes.ECB())


def _blocks(data: bytes) -> NDArray[np.void]:
    """The block that starts at each byte. Nothing is copied."""
    return np.ndarray((len(data) - _BLOCK_BYTES + 1,), f"V{_BLOCK_BYTES}", data, strides=(1,))


def _fingerprints(blocks: NDArray[np.void], cipher: Cipher[modes.ECB]) -> NDArray[np.uint64]:
    return np.frombuffer(cipher.encryptor().update(blocks.tobytes()), "<u8")[::2]


def _whole_characters(data: bytes, start: int, end: int) -> tuple[int, int]:
    """Shrink a byte range so that it splits no UTF-8 character."""
    while start < end and data[start] & 0xC0 == 0x80:
        start += 1
    last = end - 1
    while last > start and data[last] & 0xC0 == 0x80:
        last -= 1
    size = 1 + (data[last] >= 0xC0) + (data[last] >= 0xE0) + (data[last] >= 0xF0)
    return start, last + size if last + size <= end else last
