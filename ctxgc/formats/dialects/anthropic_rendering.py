"""Render a payload in Anthropic's messages format."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import Any

from ctxgc.engine import hosted_tools
from ctxgc.engine.layout.build import OPENING_FILLER, safe_call_id
from ctxgc.engine.layout.payload import Payload, PayloadEntry, Piece
from ctxgc.engine.values import Dialect, Kind, Part, Role, Seal
from ctxgc.formats import cache_markers, request_fields
from ctxgc.formats.blocks import as_blocks, block_text, is_compaction, read_block
from ctxgc.formats.dialects import content
from ctxgc.formats.dialects.system_placement import is_directive, place_system_messages
from ctxgc.formats.media import anthropic_image_tokens, read_media
from ctxgc.formats.thinking import EMPTY_TEXT, fill_in_thinking
from ctxgc.formats.values import Json

DIALECT = Dialect.ANTHROPIC
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
# Fields of a response that the provider rejects in a request's message.
_REPLY_FIELDS = {
    "id",
    "type",
    "model",
    "stop_reason",
    "stop_sequence",
    "stop_details",
    "usage",
    "container",
    "context_management",
    "diagnostics",
    "incomplete_content",
    "input_transformations",
}


def render_payload(payload: Payload, tools: Sequence[Json], automatic_cache: bool = False) -> Json:
    entries = _without_unpaired_hosted(_without_filler_before_compaction(payload.entries))
    model = payload.model.lower()
    if not model or "claude" in model:
        entries = map(_without_unsigned_thinking, entries)
    body = request_body(render_messages(entries))
    if payload.needs_reasoning_field and "deepseek" in model:
        fill_in_thinking(body["messages"])
    if declared := render_tools(tools):
        body["tools"] = declared
    _fix_markers_and_callers(body, automatic_cache)
    return body


def request_body(messages: list[Json]) -> Json:
    """A request body, with the leading system messages in their own field."""
    leading = list(takewhile(lambda message: message["role"] == "system", messages))
    contents = [message["content"] for message in leading if not is_directive(message)]
    if not contents:
        return {"messages": messages}
    blocks = (block for each in contents for block in as_blocks(each))
    system = contents[0] if len(contents) == 1 else list(blocks)
    rest = [*filter(is_directive, leading), *messages[len(leading) :]]
    return {"system": system, "messages": rest}


def render_messages(entries: Iterable[PayloadEntry]) -> list[Json]:
    """Render entries, merging adjacent messages of the same role as the provider would."""
    messages: list[Json] = []
    leading = True
    for message in place_system_messages(_render_entries(entries)):
        leading &= message["role"] == "system"
        own_fields = message["role"] == "system" and max(map(len, [message, *messages[-1:]])) > 2
        if not (leading or own_fields) and messages and messages[-1]["role"] == message["role"]:
            blocks = [*as_blocks(messages[-1]["content"]), *as_blocks(message["content"])]
            messages[-1]["content"] = blocks
        else:
            messages.append(message)
    return messages


def _without_unsigned_thinking(entry: PayloadEntry) -> PayloadEntry:
    """Claude takes no reasoning that it has not signed. DeepSeek signs none, and wants it back."""
    kept = tuple(p for p in entry.pieces if p.kind is not Kind.THOUGHT or (p.part and p.part.seal))
    return entry if len(kept) == len(entry.pieces) else replace(entry, pieces=kept)


def _without_filler_before_compaction(entries: Sequence[PayloadEntry]) -> Sequence[PayloadEntry]:
    """A compaction block opens the conversation by itself, and a signed one has to."""
    for at, (entry, following) in enumerate(pairwise(entries)):
        if not entry.role.is_system:
            filler = not entry.origin and [p.text for p in entry.pieces] == [OPENING_FILLER]
            first = following.pieces[0]
            if filler and first.kind is Kind.OPAQUE and is_compaction(content.live_body(first)):
                return [*entries[:at], *entries[at + 1 :]]
            break
    return entries


def _without_unpaired_hosted(entries: Sequence[PayloadEntry]) -> Iterator[PayloadEntry]:
    """Drop hosted calls that a user message interrupted, and hosted results that have no call."""
    running: set[str] = set()
    kept_ids = {""}  # a block with no id is neither a call nor a result
    for entry in entries:
        if entry.role is Role.USER:
            running.clear()
        for part in (piece.part for piece in entry.pieces if piece.part):
            if hosted_tools.is_call(part):
                running.add(part.call_id)
            elif hosted_tools.is_result(part) and part.call_id in running:
                kept_ids.add(part.call_id)
    kept_ids |= running
    for entry in entries:
        kept = tuple(
            piece
            for piece in entry.pieces
            if piece.kind is not Kind.OPAQUE or not piece.part or piece.part.call_id in kept_ids
        )
        yield entry if len(kept) == len(entry.pieces) else replace(entry, pieces=kept)


def _fix_markers_and_callers(body: Json, automatic_cache: bool) -> None:
    """Remove cache markers over the limit, and references to callers that are no longer sent."""
    holders = [*list_or_empty(body.get("tools")), *list_or_empty(body.get("system"))]
    for message in body["messages"]:
        for block in list_or_empty(message["content"]):
            if block.get("type") == "tool_result":
                holders.extend(list_or_empty(block.get("content")))
            holders.append(block)
    marked = [holder for holder in holders if holder.get("cache_control")]
    allowed = cache_markers.MAX_MARKERS - automatic_cache  # automatic caching uses one marker
    for holder in marked[:-allowed]:
        del holder["cache_control"]
    callers = [holder.get("id") for holder in holders if holder.get("type") == "server_tool_use"]
    for holder in holders:
        caller = holder.get("caller")
        if isinstance(caller, dict) and caller.get("tool_id") not in (None, *callers):
            del holder["caller"]  # the hosted code that made this call has left the payload


def render_tools(tools: Sequence[Json]) -> list[Json]:
    rendered = []
    for tool in request_fields.nested_tools(tools):
        declared = tool.get("function") or tool.get("custom")
        if not isinstance(declared, dict):
            rendered.append(dict(tool))
            continue
        free_text = {"input": {"type": "string"}} if "custom" in tool else {}
        schema = declared.get("parameters") or {"type": "object", "properties": free_text}
        named = {key: declared[key] for key in ("name", "description") if key in declared}
        rendered.append({**named, "input_schema": schema})
    return rendered


def _render_entries(entries: Iterable[PayloadEntry]) -> Iterator[Json]:
    leading = True
    for entry in entries:
        if (message := _render_entry(entry, leading)) is not None:
            leading &= message["role"] == "system"
            yield message


def _render_entry(entry: PayloadEntry, leading: bool) -> Json | None:
    origin, pieces = entry.origin, content.rejoin_text(entry.pieces)
    is_native = origin is not None and origin.dialect is DIALECT and origin.role is entry.role
    # Signed reasoning has to open its message.
    pieces.sort(key=lambda piece: not (piece.part and piece.part.fields.get("key")))
    blocks = [block for piece in pieces for block in _render_piece(piece, entry)]
    role = "user" if entry.role is Role.TOOL else entry.role.value
    if entry.role.is_system:
        role = "system" if leading or (is_native and entry.role is Role.SYSTEM) else "user"
        if role == "user" and blocks:
            blocks[0]["text"] = f"[{entry.role}] {blocks[0]['text']}"
    original = origin.fields if origin and is_native else {}
    if not blocks and not (role == "system" and is_directive(original)):
        if entry.role is not Role.USER:
            return None
        blocks = [{"type": "text", "text": EMPTY_TEXT}]
    fields = {key: value for key, value in original.items() if key not in _REPLY_FIELDS}
    only_text = len(blocks) == 1 and blocks[0].keys() == {"type", "text"}
    plain = only_text and not content.had_list_content(entry)
    return {**fields, "role": role, "content": blocks[0]["text"] if plain else blocks}


def _render_piece(piece: Piece, entry: PayloadEntry) -> Iterator[Json]:
    part, body = piece.part, content.live_body(piece)
    if part and piece.kind is Kind.TOOL_CALL:
        yield _render_call(piece, part)
    elif entry.role is Role.TOOL:
        yield _render_result(piece)
    elif piece.kind is Kind.TOOL_RESULT:
        yield from _convert_blocks(content.result_blocks(piece) or as_blocks(piece.text))
    elif part and piece.kind is Kind.THOUGHT:
        if part.seal is Seal.SIGNED and part.fields.get("key") != "reasoning_details":
            yield from body if isinstance(body, list) else [body]
        elif "thinking" in part.fields and content.is_from_dialect(piece, DIALECT):
            yield {**part.fields, "thinking": piece.text}
    elif body and piece.kind is Kind.BLOB and entry.role is Role.USER:
        yield from _convert_blocks([body])
    elif body and piece.kind is Kind.OPAQUE and content.is_from_dialect(piece, DIALECT):
        yield dict(body)
    elif piece.text.strip():
        block = content.text_block(piece, DIALECT)
        if not entry.intact and not (piece.origin and piece.origin.signed):
            block.pop("citations", None)  # they point at sources by position
        yield block


def _convert_blocks(blocks: list[Json]) -> Iterator[Json]:
    """Convert any provider's blocks to Anthropic's. Blank text, which it rejects, is dropped."""
    for block in blocks:
        media = read_media(block)
        if (text := block_text(block)) is not None:
            if text.strip():
                yield {**block, "type": "text"}
        elif media is None or isinstance(block.get("source"), dict):
            yield dict(block)
        elif media.data and media.mime in (*_IMAGE_TYPES, "application/pdf"):
            source = {"type": "base64", "media_type": media.mime, "data": media.data}
            yield {"type": media.kind, "source": source}
        elif media.url and media.kind != "audio":
            yield {"type": media.kind, "source": {"type": "url", "url": media.url}}
        else:
            yield {"type": "text", "text": read_block(block, anthropic_image_tokens).text}


def _render_call(piece: Piece, part: Part) -> Json:
    own = part.fields if part.fields.get("type") == "tool_use" else {"type": "tool_use"}
    id = safe_call_id(piece.call_id)
    return {**own, "id": id, "name": part.tool, "input": json.loads(piece.text)}


def _render_result(piece: Piece) -> Json:
    block = {"type": "tool_result", **(piece.part.fields if piece.part else {})}
    block["tool_use_id"] = safe_call_id(piece.call_id)
    if listed := list(_convert_blocks(content.result_blocks(piece) or [])):
        return {**block, "content": listed}
    if piece.text or "content" in block or block.get("is_error"):
        block["content"] = piece.text or (EMPTY_TEXT if block.get("is_error") else "")
    return block


def list_or_empty(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
