"""Prompt-cache markers. Clients move them between requests, so they don't count as content."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ctxgc.engine.order import order_of, sort_key
from ctxgc.engine.values import Kind, Message, Part
from ctxgc.formats.values import Json

MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
MAX_MARKERS = 4


def without_markers(holder: Any) -> Any:
    """A message, block or tool without its markers, or those of the blocks inside it."""
    if not isinstance(holder, dict):
        return holder
    copy = {key: value for key, value in holder.items() if key not in MARKER_KEYS}
    if isinstance(copy.get("content"), list):
        copy["content"] = [without_markers(block) for block in copy["content"]]
    return copy


def find_markers(raws: Sequence[Json]) -> Iterator[tuple[int, int | None, Json]]:
    """Yield (message position, block index, marker). The index is None at the end of a message."""
    for at, raw in enumerate(raws):
        content = raw.get("content")
        for index, block in enumerate(content if isinstance(content, list) else ()):
            if marker := _marker(block):
                yield at, index if index < len(content or ()) - 1 else None, marker
        if marker := {key: raw[key] for key in MARKER_KEYS if raw.get(key)}:
            yield at, None, marker


def has_spare_marker(body: Json, raws: Sequence[Json]) -> bool:
    """Those of the tools and of the request itself count too."""
    others = [holder for holder in (body, *(body.get("tools") or ())) if _marker(holder)]
    return len(others) + len(list(find_markers(raws))) < MAX_MARKERS


def with_markers(
    messages: Sequence[Message], raws: Sequence[Json], ids: Sequence[int], *, mark_task: bool
) -> list[Message]:
    """Put the client's markers on the payload, each on its part or the nearest earlier one.

    `ids` has the id of each of the request's `raws`. With `mark_task`, one more goes on the task,
    or on the system messages right after it. Runs leave that prefix alone, so it stays cached.
    """
    found = list(find_markers(raws))
    marks = [(ids[at], block, marker) for at, block, marker in found]
    if mark_task and (end := _end_of_task(messages)):
        first = next(message.id for message in messages if not message.role.is_system)
        later = [mark for mark in marks if mark[0] >= first]
        if later and end < later[0][0]:
            marks.append((end, None, later[0][2]))
    marked, place = list(messages), sort_key(order_of(ids))
    for id, block, marker in marks:
        for at in reversed(range(len(marked))):
            message = marked[at]
            last = block if message.id == id and block is not None else None
            markable = [
                p for p in message.parts if _can_be_marked(p) and (last is None or p.block <= last)
            ]
            if place(message.id) <= place(id) and markable:
                parts = (
                    _with_marker(p, marker) if p.block == markable[-1].block else p
                    for p in message.parts
                )
                marked[at] = replace(message, parts=tuple(parts))
                break
    return marked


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
