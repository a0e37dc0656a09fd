"""Parse a message with a role and content: the shape that OpenAI and Anthropic share."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from ctxgc.engine.plain_text import shorten
from ctxgc.engine.values import Dialect, Kind, Message, Part, Role, Seal
from ctxgc.errors import BadInput
from ctxgc.formats.blocks import call_part, read_block, result_part, sealed_part
from ctxgc.formats.jsontext import json_type_name, sanitize_json
from ctxgc.formats.media import ImageTokens
from ctxgc.formats.values import Json

_ROLES = {role.value: role for role in Role} | {
    "human": Role.USER,
    "ai": Role.ASSISTANT,
    "model": Role.ASSISTANT,
    "function": Role.TOOL,
    **dict.fromkeys(("gpt", "chatgpt", "bot", "bard", "bing"), Role.ASSISTANT),
    **dict.fromkeys(("observation", "function_response", "tool_response", "ipython"), Role.TOOL),
}
# Fields that OpenAI-compatible providers put reasoning in.
REASONING_FIELDS = {
    "reasoning_content": Seal.NONE,
    "reasoning": Seal.NONE,
    "reasoning_details": Seal.ENCRYPTED,
    "thinking_blocks": Seal.SIGNED,
}
FOREIGN_MESSAGE = "not an OpenAI or Anthropic message"
# Keys that other formats use in place of "content".
_OTHER_CONTENT_KEYS = ("contents", "parts", "text", "value", "message", "body", "output", "result")
_TIME_KEYS = ("timestamp", "created_at", "create_time", "created", "time")
_EPOCH = re.compile(r"\d{9,}(\.\d+)?")
# A smaller number is a duration or a count, not a timestamp from the early 1970s.
_MIN_TIMESTAMP = 10**8


def read_chat_message(raw: Any, dialect: Dialect, image_tokens: ImageTokens) -> Message:
    """Split the content into parts. The rest of the message keeps its shape in `fields`."""
    if not isinstance(raw, dict):
        raise BadInput(f"a message must be an object, not {json_type_name(raw)}")
    fields: Json = sanitize_json(raw)
    if "role" not in fields:
        raise BadInput('it has no "role"')
    role = read_role(fields["role"])
    _check_content(fields)
    author = fields["name"] if isinstance(fields.get("name"), str) else ""
    if role is Role.TOOL:
        id = fields.get("tool_call_id")
        parts, author = [result_part(fields.get("content"), id, author, {}, image_tokens)], ""
    elif role is Role.ASSISTANT:
        thoughts, calls = list(_pop_thoughts(fields)), list(_pop_calls(fields))
        # Some frameworks give each call twice, in both providers' shapes.
        blocks = _read_content(fields, image_tokens)
        content = [p for p in blocks if not (calls and p.kind is Kind.TOOL_CALL)]
        parts = [*thoughts, *content, *calls]
    else:
        parts = list(_read_content(fields, image_tokens))
    _check_kinds(role, parts)
    if fields.get("content"):
        fields["content"] = [] if isinstance(fields["content"], list) else ""
    numbered = tuple(replace(part, block=n) if n else part for n, part in enumerate(parts))
    return Message(role, numbered, dialect, fields, author, read_timestamp(fields))


def block_kind(block: Any) -> Kind:
    type = block.get("type") if isinstance(block, dict) else None
    if type in ("thinking", "redacted_thinking"):
        return Kind.THOUGHT
    return Kind.TOOL_CALL if type == "tool_use" else Kind.TEXT


def read_role(name: Any) -> Role:
    if role := _ROLES.get(str(name).strip().lower()):
        return role
    raise BadInput(f"unknown role {str(name)[:40]!r}; expected one of {', '.join(Role)}")


def _read_content(fields: Json, image_tokens: ImageTokens) -> Iterator[Part]:
    content = fields.get("content")
    if not content and fields.get("refusal"):
        content = str(fields.pop("refusal"))
    if isinstance(content, str):
        if content:
            yield Part(Kind.TEXT, content)
    elif isinstance(content, list | dict):
        for number, block in enumerate(content if isinstance(content, list) else [content], 1):
            try:
                yield read_block(block, image_tokens)
            except BadInput as error:
                raise error.within(f"content block {number}") from None
    elif content is not None:
        raise BadInput(f'"content" must be text, a list or null, not {json_type_name(content)}')


def without_signed_fields(raw: Json) -> Json:
    """The message without the fields in which a gateway carries Claude's thinking."""
    return {key: value for key, value in raw.items() if _seal_of(key, value) is not Seal.SIGNED}


def _seal_of(key: str, value: Any) -> Seal:
    """The seal of a field with structured reasoning. OpenRouter has one field for all providers."""
    items = value if key == "reasoning_details" and isinstance(value, list) else ()
    for item in (each for each in items if isinstance(each, dict)):
        format = str(item.get("format") or "")
        if format.startswith("anthropic") or (item.get("signature") and not format):
            return Seal.SIGNED
    return REASONING_FIELDS.get(key) or Seal.ENCRYPTED


def _pop_thoughts(fields: Json) -> Iterator[Part]:
    for key, seal in REASONING_FIELDS.items():
        if value := fields.get(key):
            fields[key] = None
            if not seal and isinstance(value, str):
                yield Part(Kind.THOUGHT, value, fields={"key": key})
            else:
                yield sealed_part(value, _seal_of(key, value), {"key": key})


def _pop_calls(fields: Json) -> Iterator[Part]:
    calls = fields.get("tool_calls") or []
    if not isinstance(calls, list):
        raise BadInput(f'"tool_calls" must be a list, not {json_type_name(calls)}')
    if legacy := fields.pop("function_call", None):
        calls = [*calls, {"type": "function", "function": legacy}]
    if calls:
        fields["tool_calls"] = []
    for number, call in enumerate(calls, 1):
        try:
            yield _read_call(call)
        except BadInput as error:
            raise error.within(f"tool call {number}") from None


def _read_call(call: Any) -> Part:
    if not isinstance(call, dict):
        raise BadInput(f"a tool call must be an object, not {json_type_name(call)}")
    if isinstance(custom := call.get("custom"), dict):
        fields = {**call, "custom": {**custom, "input": ""}}
        return call_part(custom.get("name"), call.get("id"), {"input": custom.get("input")}, fields)
    if isinstance(function := call.get("function"), dict):
        fields = {**call, "function": {**function, "arguments": ""}}
        return call_part(function.get("name"), call.get("id"), function.get("arguments"), fields)
    return call_part(call.get("name"), call.get("id"), call.get("arguments", call.get("args")), {})


def _check_kinds(role: Role, parts: list[Part]) -> None:
    for part in parts:
        if part.kind in (Kind.TOOL_CALL, Kind.THOUGHT) and role is not Role.ASSISTANT:
            raise BadInput(f"only an assistant message can hold a {part.kind.replace('_', ' ')}")
        if part.kind is Kind.TOOL_RESULT and role not in (Role.USER, Role.TOOL):
            raise BadInput(f"a tool result can't be in a message of role {role}")


def _check_content(fields: Json) -> None:
    """Reject a message in another format, which would otherwise look like an empty one."""
    calls = "content" in fields and fields.get("tool_calls")
    if fields.get("content") is not None or fields.get("refusal") or calls:
        return
    for key, value in fields.items():
        if value and key.strip().lower() in ("content", *_OTHER_CONTENT_KEYS):
            cause = f'it has "{shorten(key, 40)}" and no "content"'
            raise BadInput(f"{cause}: {FOREIGN_MESSAGE}")


def read_timestamp(fields: Json) -> datetime | None:
    """The message's timestamp, or None if it is missing or can't be parsed."""
    value = next((fields[key] for key in _TIME_KEYS if fields.get(key)), None)
    try:
        if isinstance(value, str) and _EPOCH.fullmatch(value):
            value = float(value)
        if isinstance(value, str):
            time = datetime.fromisoformat(value)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        if isinstance(value, int | float) and value >= _MIN_TIMESTAMP:
            return datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
    except (ValueError, OverflowError, OSError):
        pass
    return None
