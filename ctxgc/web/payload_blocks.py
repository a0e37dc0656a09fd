"""A piece of the payload for display: its first lines, and the rest collapsed."""

from dataclasses import dataclass

from ctxgc.engine.layout.payload import Piece, TokenCategory
from ctxgc.web.transcript.rendering import FoldLimit
from ctxgc.web.transcript.rows import TextSlice

# The page shows this much of a piece. The JSON download has all of it.
MAX_BLOCK_CHARS = 20_000
FOLD = FoldLimit(lines=8, chars=900)


@dataclass(frozen=True, slots=True)
class Block:
    head: str
    rest: TextSlice
    piece: Piece | None = None
    share: TokenCategory = TokenCategory.METADATA  # what it is, if it is not a part


def block(
    text: str, piece: Piece | None = None, share: TokenCategory = TokenCategory.METADATA
) -> Block:
    head = FOLD.apply(text)
    rest = text[len(head) : len(head) + MAX_BLOCK_CHARS + 2].removeprefix("\n")
    return Block(head, TextSlice.of(rest, MAX_BLOCK_CHARS), piece, share)


def piece_block(piece: Piece) -> Block:
    return block(piece.text, piece, piece.share)
