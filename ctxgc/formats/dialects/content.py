"""Turn a payload's pieces back into content blocks. Shared by the dialects."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ctxgc.engine.layout.build import earlier_call_label
from ctxgc.engine.layout.payload import PayloadEntry, Piece
from ctxgc.engine.values import Dialect, Kind, Message, Role
from ctxgc.formats.blocks import block_text, result_text
from ctxgc.formats.values import Json


def rejoin_text(pieces: Iterable[Piece]) -> list[Piece]:
    """Rejoin the text that was split from one block, with a newline wherever a part is missing."""
    joined: list[Piece] = []
    previous = None
    for piece in pieces:
        part = piece.part
        if part and previous and joined[-1].origin is piece.origin and previous.block == part.block:
            text = joined[-1].text
            exact = previous.live and previous.id + 1 == part.id
            separator = "" if exact or text.endswith("\n") else "\n"
            joined[-1] = replace(joined[-1], text=text + separator + piece.text)
        else:
            joined.append(piece)
        previous = part if piece.kind is Kind.TEXT else None
    return joined


def is_from_dialect(piece: Piece, dialect: Dialect) -> bool:
    return piece.origin is not None and piece.origin.dialect is dialect


def live_body(piece: Piece) -> Any:
    """The provider's original data for a live part, or None."""
    return piece.part.body if piece.part and piece.part.live else None


def text_block(piece: Piece, dialect: Dialect) -> Json:
    keeps_fields = piece.kind is Kind.TEXT and is_from_dialect(piece, dialect)
    fields = piece.part.fields if piece.part and keeps_fields else {}
    return {**fields, "type": "text", "text": piece.text}


def result_blocks(piece: Piece) -> list[Json] | None:
    """A live result's content blocks, with its current text. None if its content was no list."""
    blocks: list[Json] | None = live_body(piece)
    if not blocks:
        return None
    if result_text(blocks) == piece.text:
        return blocks
    return [{"type": "text", "text": piece.text}, *(b for b in blocks if block_text(b) is None)]


def with_late_results_as_text(entries: Iterable[PayloadEntry]) -> Iterator[PayloadEntry]:
    """Where a call takes only one result, a further one follows its batch as user text."""
    late: list[PayloadEntry] = []
    for entry in entries:
        if entry.role is not Role.TOOL:
            yield from late
            late.clear()
        elif (piece := entry.pieces[0]).late and piece.part:
            labelled = replace(piece, text=earlier_call_label(piece.part) + piece.text)
            late.append(PayloadEntry(Role.USER, (labelled,)))
            continue
        yield entry
    yield from late


def had_list_content(entry: PayloadEntry) -> bool:
    return entry.origin is not None and isinstance(entry.origin.fields.get("content"), list)


def message_entries(message: Message) -> Iterator[PayloadEntry]:
    """A recorded message as it is, with no repairs, for conversion to another format."""
    pieces = [
        Piece(p.kind, p.text, p, message, p.call_id or f"call_{p.group}") for p in message.parts
    ]
    for piece in pieces:
        if piece.kind is Kind.TOOL_RESULT:
            yield PayloadEntry(Role.TOOL, (piece,), message)
    if others := tuple(piece for piece in pieces if piece.kind is not Kind.TOOL_RESULT):
        yield PayloadEntry(message.role, others, message)
