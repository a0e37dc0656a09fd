"""OpenAI's chat completions format."""

import json
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

from ctxgc.engine.layout.payload import Payload, PayloadEntry, Piece
from ctxgc.engine.values import Dialect, Kind, Message, Part, Role
from ctxgc.formats import cache_markers, request_fields
from ctxgc.formats.blocks import block_text, read_block, thinking_text
from ctxgc.formats.dialects import chat_messages, content, validity
from ctxgc.formats.dialects.chat_messages import read_chat_message, without_signed_fields
from ctxgc.formats.dialects.interface import HeaderPairs, Provider, References
from ctxgc.formats.dialects.replies import (
    ReplyReader,
    ReplyUsage,
    join_chunks,
    merge_delta,
    token_count,
)
from ctxgc.formats.dialects.rounds import ChatJoiner
from ctxgc.formats.media import openai_image_tokens, read_media
from ctxgc.formats.values import Json

DIALECT = Dialect.OPENAI
LABEL = "OpenAI"
PROVIDER = Provider(
    name="openai",
    label=LABEL,
    default_url="https://api.openai.com/v1",
    proxy_path="/proxy/openai/v1",
    models_path="/models",
    stateless_paths=("/embeddings", "/moderations", "/responses/compact"),
    key_header=lambda key: ("authorization", f"Bearer {key}"),
    required_headers={},
    error_body=lambda error, code: {"error": {**error, "param": None, "code": code}},
)
COLLECTED_PATH = "/chat/completions"
COUNTING_PATH = ""
BINDS_REASONING = False

MAX_CALL_ID_CHARS = 40
MEDIA_FROM_RESULTS = "[Returned by the tool calls above:]"

request_messages = request_fields.messages_of
with_history = request_fields.unchanged
group_items = request_fields.one_message_each
block_kind = chat_messages.block_kind
with_tools = request_fields.with_tools
declared_tools = request_fields.declared_tools
reply_tokens_of = request_fields.reply_tokens_of


def references(body: Json) -> References:
    return References()


def read_message(raw: Any) -> Message:
    return read_chat_message(raw, DIALECT, openai_image_tokens)


def render_payload(payload: Payload, tools: Sequence[Json]) -> Json:
    body = request_body(render_messages(payload.entries, payload.needs_reasoning_field))
    if payload.unbound:
        unbind_reasoning(body, [])
    return {**body, "tools": declared} if (declared := render_tools(tools)) else body


def with_payload(request: Json, payload: Payload) -> Json:
    return {**request, **render_payload(payload, ())}


def unbind_reasoning(request: Json, headers: HeaderPairs) -> HeaderPairs:
    """Gateways have no way to ask Claude to drop the thinking that it would refuse."""
    request["messages"] = list(map(without_signed_fields, request["messages"]))
    return headers


def request_body(messages: list[Json]) -> Json:
    return {"messages": messages}


def render_messages(entries: Iterable[PayloadEntry], reasoning_field: bool = False) -> list[Json]:
    messages: list[Json] = []
    media: list[Json] = []  # a tool message takes text only, so its media follows the batch
    short_ids: dict[str, str] = {}
    for entry in content.with_late_results_as_text(entries):
        if entry.role is Role.TOOL:
            messages.append(_render_result(entry, short_ids, media))
            continue
        if media:
            messages.append(_flush_media(media))
        message = _render_entry(entry, short_ids)
        if reasoning_field and entry.role is Role.ASSISTANT and _lacks_reasoning(entry, message):
            message["reasoning_content"] = ""
        messages.append(message)
    return [*messages, _flush_media(media)] if media else messages


def _lacks_reasoning(entry: PayloadEntry, message: Json) -> bool:
    """Whether ctxgc wrote the message, or may have taken its reasoning out."""
    return not entry.origin or (not entry.intact and message.get("reasoning_content", "") is None)


def render_tools(tools: Sequence[Json]) -> list[Json]:
    """Anthropic's hosted tools have no equivalent, and are left out."""
    rendered = []
    for tool in request_fields.nested_tools(tools):
        if "input_schema" in tool:
            function: Json = {key: tool[key] for key in ("name", "description") if key in tool}
            function["parameters"] = tool["input_schema"]
            rendered.append({"type": "function", "function": function})
        elif "function" in tool or "custom" in tool:
            rendered.append(tool)
    return rendered


def _base_message(entry: PayloadEntry) -> Json:
    origin = entry.origin
    # A result that arrived inside a user message inherits none of that message's fields.
    inherits = origin and origin.dialect is DIALECT and origin.role is entry.role
    return {**(origin.fields if origin and inherits else {}), "role": entry.role.value}


def _render_entry(entry: PayloadEntry, short_ids: dict[str, str]) -> Json:
    message = _base_message(entry)
    blocks: list[Json] = []
    calls: list[Json] = []
    for piece in content.rejoin_text(entry.pieces):
        part = piece.part
        if piece.kind is Kind.TEXT:
            blocks.append(content.text_block(piece, DIALECT))
        elif part and piece.kind is Kind.TOOL_CALL:
            calls.append(_render_call(piece, part, short_ids))
        elif part and piece.kind is Kind.THOUGHT:
            # A client that sends a reply back without its reasoning has taken the field away.
            if (key := part.fields.get("key")) and key in message:
                message[key] = part.body if part.seal else piece.text
            elif not part.seal and (chunks := content.live_body(piece)):
                blocks.append(_render_thinking(chunks, piece.text))
        else:
            blocks.extend(_render_piece(piece, entry.role))
    if blocks[1:]:
        blocks = [block for block in blocks if block.get("text") != ""] or blocks[:1]
    was_list = content.had_list_content(entry) and _is_native(entry)
    if blocks and (was_list or not all(map(_is_plain_text, blocks))):
        message["content"] = blocks
    elif blocks or not calls:
        message["content"] = "\n\n".join(map(itemgetter("text"), blocks))
    elif message.get("content") != "" and ("content" in message or not _is_native(entry)):
        message["content"] = None
    if calls:
        message["tool_calls"] = calls
    else:
        message.pop("tool_calls", None)  # an empty list is refused
    return message


def _is_plain_text(block: Json) -> bool:
    return len(block) == 2 and block.get("type") == "text" and "text" in block


def _render_thinking(block: Json, text: str) -> Json:
    """Mistral's thinking block: as it came, unless its text has been changed."""
    edited = thinking_text(block) != text
    return {**block, "thinking": [{"type": "text", "text": text}]} if edited else block


def _is_native(entry: PayloadEntry) -> bool:
    return entry.origin is not None and entry.origin.dialect is DIALECT


def _render_piece(piece: Piece, role: Role) -> Iterator[Json]:
    body = content.live_body(piece)
    if piece.kind is Kind.TOOL_RESULT:
        listed = content.result_blocks(piece) or [{"type": "text", "text": piece.text}]
        yield from map(_convert_block, listed)
    elif body and piece.kind is Kind.BLOB and role is Role.USER:
        yield _convert_block(body)
    elif body and piece.kind is Kind.OPAQUE and content.is_from_dialect(piece, DIALECT):
        yield body
    else:
        yield content.text_block(piece, DIALECT)


def _convert_block(block: Json) -> Json:
    """Convert any provider's block to the closest that OpenAI accepts."""
    type = block.get("type")
    if type in ("image_url", "file", "input_audio") and isinstance(block.get(type), dict):
        return block
    media = read_media(block)
    if media and media.kind == "image" and media.link:
        return {"type": "image_url", "image_url": {"url": media.link}}
    if media and media.data and media.mime == "application/pdf":
        file = {"filename": media.name or "document.pdf", "file_data": media.link}
        return {"type": "file", "file": file}
    return {
        "type": "text",
        "text": (media and media.text) or read_block(block, openai_image_tokens).text,
    }


def _render_call(piece: Piece, part: Part, short_ids: dict[str, str]) -> Json:
    fields: dict[str, Any] = dict(part.fields)
    if "function" not in fields and "custom" not in fields:
        fields = {"id": "", "type": "function", "function": {"name": part.tool}}
        if len(piece.call_id) > MAX_CALL_ID_CHARS:
            short_ids[piece.call_id] = f"{piece.call_id[:28]}_{part.id}"
    fields["id"] = short_ids.get(piece.call_id, piece.call_id)
    if "custom" in fields:
        (text,) = json.loads(piece.text).values()
        return {**fields, "type": "custom", "custom": {**fields["custom"], "input": text or ""}}
    function = {**fields["function"], "name": part.tool, "arguments": piece.text}
    return {**fields, "type": "function", "function": function}


def _render_result(entry: PayloadEntry, short_ids: dict[str, str], media: list[Json]) -> Json:
    (piece,) = entry.pieces
    message = _base_message(entry)
    message["tool_call_id"] = short_ids.get(piece.call_id, piece.call_id)
    message["content"] = piece.text
    if blocks := content.result_blocks(piece):
        texts = [block for block in blocks if block_text(block) is not None]
        others = [_convert_block(block) for block in blocks if block_text(block) is None]
        media.extend(block for block in others if block["type"] != "text")
        extra = [block for block in others if block["type"] == "text"]
        if texts and (
            _is_native(entry) or any(key in texts[-1] for key in cache_markers.MARKER_KEYS)
        ):
            message["content"] = [{**block, "type": "text"} for block in (*texts, *extra)]
        elif extra:
            message["content"] = "\n".join([piece.text, *(block["text"] for block in extra)])
    return message


def _flush_media(media: list[Json]) -> Json:
    message = {"role": "user", "content": [{"type": "text", "text": MEDIA_FROM_RESULTS}, *media]}
    media.clear()
    return message


def broken_rules(body: Json) -> Iterator[str]:
    return validity.broken_rules(body["messages"], _calls_and_results)


def _calls_and_results(message: Json) -> validity.CallsAndResults:
    calls = [(call["id"], _arguments(call)) for call in message.get("tool_calls") or []]
    return calls, [message["tool_call_id"]] if message["role"] == "tool" else []


def _arguments(call: Json) -> object:
    try:
        return json.loads(call["function"]["arguments"]) if "function" in call else call["custom"]
    except ValueError:
        return None


class _OpenAIReplyReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {"content": None}

    def _read_message(self, body: Json) -> Json:
        return {**body["choices"][0]["message"]}

    def _read_usage(self, usage: Json) -> ReplyUsage:
        details = usage.get("prompt_tokens_details") or {}
        cached = token_count(details, "cached_tokens"), token_count(details, "cache_write_tokens")
        output = token_count(usage, "completion_tokens")
        return ReplyUsage(token_count(usage, "prompt_tokens"), *cached, output)

    def _add_event(self, event: Json) -> None:
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                delta = dict(choice.get("delta") or {})
                contents = self._message["content"], delta.get("content")
                if any(isinstance(each, list) for each in contents):
                    self._message["content"] = join_chunks(contents[0], delta.pop("content", None))
                merge_delta(self._message, delta)
                self._finished |= bool(choice.get("finish_reason"))

    def _done(self) -> None:
        # Some servers give no finish reason, so any content before [DONE] counts as complete.
        self.ended = True
        self._finished |= any(v for k, v in self._message.items() if k != "role")

    def _streamed_body(self) -> Json:
        message = dict(self._message)
        if calls := message.get("tool_calls"):
            message["tool_calls"] = [{k: v for k, v in c.items() if k != "index"} for c in calls]
        return {"choices": [{"message": message}]}


reply_reader = _OpenAIReplyReader
round_joiner = ChatJoiner
