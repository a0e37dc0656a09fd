"""A piece of the payload for display: its first lines, and the rest collapsed."""

from dataclasses import dataclass

from ctxgc.engine.payload import Piece, Share
from ctxgc.queries.transcript import Excerpt
from ctxgc.web.content import Fold

# The page shows this much of a piece. The JSON download has all of it.
MAX_BLOCK_CHARS = 20_000
FOLD = Fold(lines=8, chars=900)


@dataclass(frozen=True, slots=True)
class Block:
    head: str
    rest: Excerpt
    piece: Piece | None = None
    share: Share = Share.METADATA  # what it is, if it is not a part


def block(text: str, piece: Piece | None = None, share: Share = Share.METADATA) -> Block:
    head = FOLD.apply(text)
    rest = text[len(head) : len(head) + MAX_BLOCK_CHARS + 2].removeprefix("\n")
    return Block(head, Excerpt.of(rest, MAX_BLOCK_CHARS), piece, share)


def block_of(piece: Piece) -> Block:
    return block(piece.text, piece, piece.share)
