"""Text exactly as it is sent: its head, and the rest behind a fold."""

from dataclasses import dataclass

from ctxgc.engine.payload import Piece, Share
from ctxgc.queries.transcript import Excerpt
from ctxgc.web.content import Fold

# A page holds this much of a piece, and the JSON has the rest.
MOST_CHARS = 20_000
FOLD = Fold(lines=8, chars=900)


@dataclass(frozen=True, slots=True)
class Block:
    head: str
    rest: Excerpt
    piece: Piece | None = None
    share: Share = Share.METADATA  # what it is, if it is not a part


def block(text: str, piece: Piece | None = None, share: Share = Share.METADATA) -> Block:
    head = FOLD.apply(text)
    rest = text[len(head) : len(head) + MOST_CHARS + 2].removeprefix("\n")
    return Block(head, Excerpt.of(rest, MOST_CHARS), piece, share)


def block_of(piece: Piece) -> Block:
    return block(piece.text, piece, piece.share)
