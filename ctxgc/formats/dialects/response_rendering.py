"""Render a payload's entries as the grouped messages of `response_items`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ctxgc.engine.layout.payload import PayloadEntry, Piece
from ctxgc.engine.values import Dialect, Kind, Part, Role
from ctxgc.formats.blocks import block_text, read_block
from ctxgc.formats.cache_markers import MARKER_KEYS
from ctxgc.formats.dialects import content
from ctxgc.formats.dialects.response_items import (
    INSTRUCTIONS,
    WRAPPER,
    is_client_call,
    type_of,
    without_ids,
)
from ctxgc.formats.dialects.response_parts import ARGUMENT_KEYS, REASONED
from ctxgc.formats.hash_chain import UNCOMPARED
from ctxgc.formats.media import openai_image_tokens, read_media
from ctxgc.formats.values import Json

DIALECT = Dialect.RESPONSES
# A computer call can only be answered by a screenshot, so this stands for one that has left.
BLANK_IMAGE = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChw"
    "GA60e6kgAAAABJRU5ErkJggg=="
)


def render_messages(entries: Iterable[PayloadEntry]) -> list[Json]:
    messages: list[Json] = []
    calls: dict[str, Json] = {}
    after_reasoning = False  # it was a message of its own, so has been left out
    for entry in content.with_late_results_as_text(entries):
        if entry.role is Role.TOOL:
            messages.append(_render_output(entry, calls.get(entry.pieces[0].call_id)))
        elif entry.role is not Role.ASSISTANT:
            messages.extend(_render_input(entry))
        elif blocks := _render_reply(entry, after_reasoning):
            calls |= {block["call_id"]: block for block in blocks if is_client_call(block)}
            messages.append({"role": "assistant", "content": blocks})
        after_reasoning = any(piece.kind is Kind.THOUGHT for piece in entry.pieces[-1:])
    return messages


def _own_fields(entry: PayloadEntry) -> Json:
    origin = entry.origin
    if not (origin and origin.dialect is DIALECT and origin.role is entry.role):
        return {}
    fields = dict(origin.fields)
    return {**fields.pop(UNCOMPARED, {}), **fields}


def _render_input(entry: PayloadEntry) -> Iterator[Json]:
    """One message, unless the layout has merged an item that is no message with its neighbour."""
    fields, role, blocks = _own_fields(entry), entry.role.value, list[Json]()
    for piece in content.rejoin_text(entry.pieces):
        body, native = content.live_body(piece), content.is_from_dialect(piece, DIALECT)
        if piece.kind is Kind.TOOL_RESULT:
            blocks += map(_input_block, content.result_blocks(piece) or [_text(piece.text)])
        elif body and piece.kind is Kind.BLOB and (native or entry.role is Role.USER):
            blocks.append(_input_block(body))
        elif not (body and native and piece.kind is Kind.OPAQUE):
            marker = _cache_marker(piece.part.fields if piece.part else {})
            blocks.append({**marker, **content.text_block(piece, DIALECT)})
        elif piece.origin and piece.origin.fields.get("type") == WRAPPER:
            yield {"role": role, "type": WRAPPER, "content": [_whole_item(piece)]}
        else:
            blocks.append(body)
    if fields.get("type") == WRAPPER:
        fields = {}
    plain = all(block.keys() == {"type", "text"} for block in blocks)
    if isinstance(fields.get("content"), list):
        yield {**fields, "content": [block for block in blocks if block != _text("")] or blocks}
    elif blocks and (plain or fields.get("type") == INSTRUCTIONS):
        yield {**fields, "role": role, "content": "\n\n".join(block["text"] for block in blocks)}
    elif blocks:
        yield {**fields, "role": role, "content": blocks}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _cache_marker(fields: Mapping[str, Any]) -> Json:
    return {key: fields[key] for key in ("prompt_cache_breakpoint",) if key in fields}


def _input_block(block: Json) -> Json:
    """Convert any provider's block to the closest that the Responses API accepts."""
    if type_of(block) in ("input_text", "input_image", "input_file"):
        return block
    if (text := block_text(block)) is not None:
        return {**_cache_marker(block), **_text(text)}
    media = read_media(block)
    if media and media.kind == "audio" and type_of(block) == "input_audio":
        return block
    if media and media.kind == "image" and media.link:
        detail = "low" if media.low_detail else "auto"
        return {"type": "input_image", "image_url": media.link, "detail": detail}
    if media and media.data and media.mime == "application/pdf":
        name = media.name or "document.pdf"
        return {"type": "input_file", "filename": name, "file_data": media.link}
    return _text((media and media.text) or read_block(block, openai_image_tokens).text)


def _render_reply(entry: PayloadEntry, after_reasoning: bool) -> list[Json]:
    """Reasoning goes only with the item after it, and an item's id only with its reasoning."""
    reasoned = after_reasoning or _own_fields(entry).get(REASONED)
    blocks: list[Json] = []
    linked, next_block = not after_reasoning, 0
    for piece in _without_loose_reasoning(content.rejoin_text(entry.pieces)):
        part, native = piece.part, content.is_from_dialect(piece, DIALECT)
        if part:
            linked = piece.kind is Kind.THOUGHT or (linked and part.block == next_block)
            next_block = part.block + 1
        keeps_id = linked or not reasoned
        if part and piece.kind is Kind.TOOL_CALL:
            block = _render_call(piece, part, native)
        elif piece.kind is Kind.THOUGHT or (native and keeps_id and content.live_body(piece)):
            block = _whole_item(piece)
        elif part and native and piece.kind is Kind.OPAQUE and part.call_id and part.body:
            block = _whole_item(piece)  # a later item answers it
        elif piece.text or (part and native and part.fields):
            own = part.fields if part and native and piece.kind is Kind.TEXT else {}
            block = {"type": "output_text", **own, "text": piece.text}
        else:
            continue
        if type_of(block) != "input_text":
            block = {key: value for key, value in block.items() if key not in MARKER_KEYS}
        blocks += [block] if keeps_id else without_ids([block])
    return blocks


def _without_loose_reasoning(pieces: list[Piece]) -> list[Piece]:
    kept: list[Piece] = []
    for piece in reversed(pieces):
        if (part := piece.part) and piece.kind is Kind.THOUGHT:
            after = kept[-1].part if kept else None
            loose = not (after and after.block == part.block + 1)
            if loose or not (content.is_from_dialect(piece, DIALECT) and content.live_body(piece)):
                continue
        kept.append(piece)
    return kept[::-1]


def _whole_item(piece: Piece) -> Json:
    item = {**(piece.part.fields if piece.part else {}), **content.live_body(piece)}
    return {key: value for key, value in item.items() if key not in MARKER_KEYS}


def _render_call(piece: Piece, part: Part, native: bool) -> Json:
    own = {**part.fields, "call_id": piece.call_id} if native else {}
    if type_of(own) == "function_call":
        return {**own, "name": part.tool, "arguments": piece.text}
    arguments = json.loads(piece.text)
    if (type_of(own) == "custom_tool_call" or "custom" in part.fields) and len(arguments) == 1:
        (text,) = arguments.values()
        call = {"type": "custom_tool_call", "call_id": piece.call_id, "name": part.tool}
        return {**own, **call, "input": text or ""}
    if is_client_call(own) and part.live and arguments.keys() <= set(ARGUMENT_KEYS):
        return {**own, **arguments}
    # The provider's own tools have fixed arguments, so a stub or a purge makes it a function call.
    call = {"type": "function_call", "call_id": piece.call_id, "name": part.tool}
    return {**call, "arguments": piece.text}


def _render_output(entry: PayloadEntry, call: Json | None) -> Json:
    """`call` is as it was rendered. A page of a history may start after it."""
    (piece,) = entry.pieces
    fields = _own_fields(entry)
    type = type_of(call or {}) or type_of(fields).removesuffix("_output") or "function_call"
    type = "tool_search_output" if type.startswith("tool_search") else f"{type}_output"
    if type == "local_shell_call_output" and type_of(fields) == "function_call_output":
        type = "function_call_output"  # Codex answers so
    if type_of(fields) != type:
        fields = {"status": "failed"} if type == "apply_patch_call_output" else {}
    output = _output(piece, type, fields.get("content"))
    message = {**fields, "role": "tool", "type": type, "content": output}
    by_id = type == "local_shell_call_output" and "call_id" not in fields
    message["id" if by_id else "call_id"] = piece.call_id
    if not output and fields and fields.get("content") is None:
        message |= {"content": None} if "content" in fields else {}
        return {key: value for key, value in message.items() if key != "content" or key in fields}
    return message


def _output(piece: Piece, type: str, shape: Any) -> Any:
    """In the form that its type requires, even if it is a stub."""
    blocks = content.result_blocks(piece)
    if type == "computer_call_output":
        images = (block for block in blocks or () if type_of(block) == "input_image")
        return {**next(images, {"image_url": BLANK_IMAGE}), "type": "computer_screenshot"}
    if blocks:
        return [_input_block(block) for block in blocks]
    live = bool(piece.part and piece.part.live)
    if live and isinstance(shape, list | dict) and not type.startswith(("function", "custom")):
        with suppress(ValueError):
            return json.loads(piece.text)
    if type == "tool_search_output" or (shape == [] and not piece.text):
        return []
    if type == "shell_call_output":
        outcome = {"type": "exit", "exit_code": 0}
        return [{"stdout": piece.text, "stderr": "", "outcome": outcome}]
    return piece.text
