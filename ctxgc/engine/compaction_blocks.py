"""Anthropic's compaction blocks: summaries that the provider makes of the history before them.

The provider ignores everything before such a block, and refuses a signed one that is not first.
So from the next run on, the newest block opens the payload, and all that ctxgc keeps follows it.
"""

from dataclasses import replace
from itertools import takewhile

from ctxgc.engine.heap import Heap
from ctxgc.engine.order import in_client_order
from ctxgc.engine.values import Kind, Message, Part, State


def is_block(part: Part) -> bool:
    return part.kind is Kind.OPAQUE and part.fields.get("type") == "compaction"


def newest_block(heap: Heap) -> Part | None:
    parts = (heap.parts[id] for id in reversed(heap.opaque_ids))
    return next((part for part in parts if is_block(part) and part.live), None)


def block_to_move(heap: Heap) -> int:
    """The id of the newest block that the last run saw, unless it is first anyway. Else 0."""
    if not newest_block(heap):
        return 0
    seen = (m for m in heap.messages if m.id <= heap.notes.horizon)
    ids = [part.id for message in seen for part in message.parts if is_block(part) and part.live]
    return max(ids) if ids and _sent_before(heap, max(ids)) else 0


def with_block_first(heap: Heap) -> Heap:
    """Move that block to just after the system text. An older one would hide it, so is left out."""
    if not (id := block_to_move(heap)):
        return heap
    block = heap.parts[id]
    first = next(replace(m, parts=(block,)) for m, part in heap.walk() if part is block)
    rest = [
        replace(m, parts=tuple(p for p in m.parts if not (is_block(p) and p.id <= id)))
        if any(map(is_block, m.parts))
        else m
        for m in heap.messages
    ]
    at = len(list(takewhile(_is_system_text, rest)))
    return replace(heap, messages=tuple(m for m in (*rest[:at], first, *rest[at:]) if m.parts))


def needs_run(heap: Heap) -> bool:
    """Whether a block has come since the last run that hides a pin or the note, or is misplaced."""
    block = newest_block(heap)
    if block is None or block.id == block_to_move(heap):
        return False
    before = _sent_before(heap, block.id)
    signed = bool(block.body and block.body.get("signature"))
    pinned = any(part.state is State.PINNED for part in before)
    return bool(before) and (signed or pinned or any(heap.notes.texts))


def hidden_tokens(heap: Heap) -> int:
    """The size of what the newest block stands for and the payload still holds, less the pins."""
    before = _sent_before(heap, block.id) if (block := newest_block(heap)) else []
    return sum(part.sent_tokens for part in before if part.state is State.AUTO)


def _sent_before(heap: Heap, id: int) -> list[Part]:
    parts = (part for m, part in in_client_order(heap).walk() if not m.role.is_system)
    return [part for part in takewhile(lambda part: part.id != id, parts) if part.present]


def _is_system_text(message: Message) -> bool:
    return message.role.is_system and all(part.kind is Kind.TEXT for part in message.parts)
