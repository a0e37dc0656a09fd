"""Prompt-cache markers. Clients move them between requests, so they don't count as content."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctxgc.engine.layout.payload import Payload, PayloadEntry
from ctxgc.engine.order import order_of, sort_key
from ctxgc.engine.values import Kind, Message, Part
from ctxgc.formats.values import Json

MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
MAX_MARKERS = 4

# A message's position in the request, the index of its block, and the marker's fields.
Marker = tuple[int, int | None, Json]


def without_markers(holder: Any) -> Any:
    """A message, block or tool without its markers, or those of the blocks inside it."""
    if not isinstance(holder, dict):
        return holder
    copy = {key: value for key, value in holder.items() if key not in MARKER_KEYS}
    if isinstance(copy.get("content"), list):
        copy["content"] = [without_markers(block) for block in copy["content"]]
    return copy


def markers_in(raw: Json) -> Iterator[tuple[int | None, Json]]:
    """Yield each of a message's markers with its block's index, which is None at the end."""
    content = raw.get("content")
    for index, block in enumerate(content if isinstance(content, list) else ()):
        if marker := _marker(block):
            yield index if index < len(content or ()) - 1 else None, marker
    if marker := {key: raw[key] for key in MARKER_KEYS if raw.get(key)}:
        yield None, marker


def has_spare_marker(body: Json, markers: Sequence[Marker]) -> bool:
    """Those of the tools and of the request itself count too."""
    others = [holder for holder in (body, *(body.get("tools") or ())) if _marker(holder)]
    return len(others) + len(markers) < MAX_MARKERS


def with_markers(
    payload: Payload,
    messages: Sequence[Message],
    markers: Sequence[Marker],
    ids: Sequence[int],
    *,
    mark_task: bool,
) -> Payload:
    """Put the client's markers on the payload of `messages`, each on its part or an earlier one.

    `ids` has the id of each of the request's messages. With `mark_task`, one more goes on the task,
    or on the system messages right after it. Runs leave that prefix alone, so it stays cached.
    """
    marks = [(ids[at], block, marker) for at, block, marker in markers]
    if mark_task and (end := _end_of_task(messages)):
        first = next(message.id for message in messages if not message.role.is_system)
        later = [mark for mark in marks if mark[0] >= first]
        if later and end < later[0][0]:
            marks.append((end, None, later[0][2]))
    places = list(map(place := sort_key(order_of(ids)), (message.id for message in messages)))
    marked: dict[tuple[int, int], Json] = {}  # by message and block
    for id, block, marker in marks:
        for message in reversed(messages[: bisect_right(places, place(id))]):
            last = block if message.id == id and block is not None else None
            markable = [
                p for p in message.parts if _can_be_marked(p) and (last is None or p.block <= last)
            ]
            if markable:
                key = message.id, markable[-1].block
                marked[key] = marked.get(key, {}) | marker
                break
    return replace(payload, entries=tuple(_marked_entry(e, marked) for e in payload.entries))


def _marked_entry(entry: PayloadEntry, marked: Mapping[tuple[int, int], Json]) -> PayloadEntry:
    pieces = entry.pieces
    for at, piece in enumerate(pieces):
        if piece.part and piece.origin and (m := marked.get((piece.origin.id, piece.part.block))):
            pieces = (
                *pieces[:at],
                replace(piece, part=_with_marker(piece.part, m)),
                *pieces[at + 1 :],
            )
    return entry if pieces is entry.pieces else replace(entry, pieces=pieces)


def _end_of_task(messages: Sequence[Message]) -> int:
    """Claude Code follows the task with a long system message on its tools and skills."""
    end = 0
    for message in messages:
        if message.task or (end and message.id == end + 1 and message.role.is_system):
            end = message.id
    return end


def _marker(block: Any) -> Json:
    if not isinstance(block, dict):
        return {}
    inner = block.get("content") if block.get("type") == "tool_result" else None
    markable = [*(inner if isinstance(inner, list) else ()), block]
    return {
        key: h[key] for h in markable if isinstance(h, dict) for key in MARKER_KEYS if h.get(key)
    }


def _can_be_marked(part: Part) -> bool:
    blank = part.kind is Kind.TEXT and not part.text.strip()
    stubbed_media = part.kind is Kind.BLOB and not part.live
    return part.present and not (part.kind is Kind.THOUGHT or blank or stubbed_media)


def _with_marker(part: Part, marker: Json) -> Part:
    if part.kind in (Kind.BLOB, Kind.OPAQUE):
        return replace(part, body=part.body and {**part.body, **marker})
    if part.kind is Kind.TOOL_RESULT and "type" not in part.fields:  # OpenAI's: on its content
        blocks = part.body or [{"type": "text", "text": part.text}]
        return replace(part, body=[*blocks[:-1], {**blocks[-1], **marker}])
    return replace(part, fields={**part.fields, **marker})
