"""Building the pieces of a payload, and counting their tokens by category."""

from collections import Counter
from dataclasses import dataclass

from ctxgc.engine.compaction_blocks import is_block
from ctxgc.engine.heap import Heap
from ctxgc.engine.layout import context_metadata
from ctxgc.engine.layout.payload import Piece, TokenCategory
from ctxgc.engine.values import Fate, Kind, Message, Part, State


@dataclass(slots=True)
class PieceBuilder:
    heap: Heap
    shares: Counter[TokenCategory]

    def piece(self, message: Message, part: Part, label: str = "", call_id: str = "") -> Piece:
        self.shares[token_category(message, part)] += part.sent_tokens
        text = part.text if part.live else part.placement.stub
        if self.has_headers(message) and part.kind in (Kind.TEXT, Kind.TOOL_RESULT):
            label = f"{label}{context_metadata.part_header(part)}\n"
        if label:
            self.shares[TokenCategory.METADATA] += self.heap.meter.count(label)
        return Piece(part.kind, label + text, part, message, call_id)

    def added_text(
        self, text: str, share: TokenCategory = TokenCategory.METADATA, tokens: int = 0
    ) -> Piece:
        self.shares[share] += tokens or self.heap.meter.count(text)
        return Piece(Kind.TEXT, text, share=share)

    def headers(self, message: Message, parts: list[Part]) -> list[Piece]:
        """The message's header, with those of the parts that have no text to put one before."""
        if not self.has_headers(message):
            return []
        lines = [context_metadata.part_header(part) for part in parts if part.kind is not Kind.TEXT]
        return [self.added_text("\n".join([context_metadata.message_header(message), *lines]))]

    def has_headers(self, message: Message) -> bool:
        """A signed message or a compaction gets no headers: it must be sent back unchanged."""
        return self.heap.policy.inband_metadata and not (
            message.signed or message.is_empty_system or any(map(is_block, message.parts))
        )


def token_category(message: Message, part: Part) -> TokenCategory:
    if part.placement.fate is Fate.MASKED:
        return TokenCategory.STUBS
    if message.role.is_system:
        return TokenCategory.SYSTEM
    return TokenCategory.PINNED if part.state is State.PINNED else TokenCategory.LIVE


def separator_tokens(pieces: list[Piece]) -> int:
    """One token for each boundary between pieces that did not come from one content block."""
    if len(pieces) == 1:
        return 0
    count, last = -1, None
    for piece in pieces:
        if piece.kind is not Kind.TOOL_CALL:
            part = piece.part
            here = (part.block, part.id) if part and part.live else None
            count += not (here and last and here == (last[0], last[1] + 1))
            last = here
    return max(count, 0)
