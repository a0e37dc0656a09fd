"""Cache markers. A client moves them from request to request, so they are no part of a message."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ctxgc.engine.values import Kind, Message, Part
from ctxgc.formats.values import Json

KEYS = ("cache_control", "prompt_cache_breakpoint")
MOST = 4


def unmarked(holder: Any) -> Any:
    """A message, block or tool without its markers, or those of the blocks inside it."""
    if not isinstance(holder, dict):
        return holder
    return {
        key: [unmarked(block) for block in value]
        if key == "content" and isinstance(value, list)
        else value
        for key, value in holder.items()
        if key not in KEYS
    }


def markers_in(raws: Sequence[Json]) -> Iterator[tuple[int, int | None, Json]]:
    """Each marker with its message's id and its block's place, or None for the message's end."""
    for id, raw in enumerate(raws, 1):
        content = raw.get("content")
        for place, block in enumerate(content if isinstance(content, list) else ()):
            if marker := _marker(block):
                yield id, place if place < len(content or ()) - 1 else None, marker
        if marker := {key: raw[key] for key in KEYS if raw.get(key)}:
            yield id, None, marker


def with_markers(
    messages: Sequence[Message], raws: Sequence[Json], *, collected: bool
) -> list[Message]:
    """The messages with the client's markers, each on its part or the nearest before it.

    Once the session has been `collected`, a spare marker goes on the task: that much of the
    payload is the same after every run, so that much of the cache survives it.
    """
    marks = list(markers_in(raws))
    said = [mark for mark in marks if raws[mark[0] - 1].get("role") not in ("system", "developer")]
    task = [message.id for message in messages if message.task]
    if collected and said and task and task[-1] < said[0][0] and len(marks) < MOST - 1:
        marks.append((task[-1], None, said[0][2]))
    marked = list(messages)
    for id, block, marker in marks:
        for at in reversed(range(len(marked))):
            message = marked[at]
            last = block if message.id == id and block is not None else None
            holders = [
                p for p in message.parts if _can_hold(p) and (last is None or p.block <= last)
            ]
            if message.id <= id and holders:
                parts = (
                    _mark(p, marker) if p.block == holders[-1].block else p for p in message.parts
                )
                marked[at] = replace(message, parts=tuple(parts))
                break
    return marked


def _marker(block: Any) -> Json:
    if not isinstance(block, dict):
        return {}
    inner = block.get("content") if block.get("type") == "tool_result" else None
    holders = [*(inner if isinstance(inner, list) else ()), block]
    return {key: h[key] for h in holders if isinstance(h, dict) for key in KEYS if h.get(key)}


def _can_hold(part: Part) -> bool:
    blank = part.kind is Kind.TEXT and not part.text.strip()
    return (
        part.present
        and part.kind is not Kind.THOUGHT
        and not blank
        and (part.live or part.kind is not Kind.BLOB)
    )


def _mark(part: Part, marker: Json) -> Part:
    if part.kind in (Kind.BLOB, Kind.OPAQUE):
        return replace(part, body=part.body and {**part.body, **marker})
    if part.kind is Kind.TOOL_RESULT and "type" not in part.fields:  # OpenAI's: on its content
        blocks = part.body or [{"type": "text", "text": part.text}]
        return replace(part, body=[*blocks[:-1], {**blocks[-1], **marker}])
    return replace(part, fields={**part.fields, **marker})
