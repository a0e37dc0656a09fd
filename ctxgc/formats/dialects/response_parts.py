"""Parse a message that `response_items` has grouped."""

from dataclasses import replace
from typing import Any

from ctxgc.engine.values import Dialect, Kind, Message, Part, Role, Seal
from ctxgc.errors import BadInput
from ctxgc.formats.blocks import (
    block_text,
    call_part,
    read_block,
    result_part,
    result_text,
    sealed_part,
)
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.dialects.response_items import (
    CONTINUES,
    INSTRUCTIONS,
    MESSAGE_PREFIX,
    WRAPPER,
    is_client_call,
    type_of,
)
from ctxgc.formats.hash_chain import UNCOMPARED
from ctxgc.formats.jsontext import json_type_name, sanitize_json
from ctxgc.formats.media import ASSUMED_IMAGE_SIZE, openai_image_tokens
from ctxgc.formats.values import Json

REASONED = "reasoned"  # in a reply's fields: it came with reasoning
# Where the calls of the provider's own tools have their arguments.
ARGUMENT_KEYS = ("action", "actions", "operation", "arguments")

_DROPPED_KEYS = ("id", "status")  # by clients, from an item that they resend
_INPUT_TYPES = ("input_text", "input_image", "input_file", "text")


def read_message(raw: Any) -> Message:
    if not isinstance(raw, dict):
        raise BadInput(f"an item must be an object, not {json_type_name(raw)}")
    fields: Json = sanitize_json(raw)
    if "role" not in fields:
        raise BadInput('it has no "role" and no "type"')
    role, content = read_role(fields["role"]), fields.get("content")
    if role is Role.TOOL:
        parts = [_read_output(fields)]
    elif isinstance(content, str):
        parts = [Part(Kind.TEXT, content)]
    elif not isinstance(content, list):
        raise BadInput(f'"content" must be text or a list, not {json_type_name(content)}')
    elif role is Role.ASSISTANT:
        parts = [_read_model_block(block) for block in content]
    elif fields.get("type") == WRAPPER:
        parts = [_read_item(block) for block in content]
    else:
        parts = [read_block(block, openai_image_tokens) for block in content]
        if any(part.kind not in (Kind.TEXT, Kind.BLOB, Kind.OPAQUE) for part in parts):
            raise BadInput("it has a content block of another provider's")
    if content:
        fields["content"] = type(content)()
    if any(part.kind is Kind.THOUGHT for part in parts):
        fields[REASONED] = True
    # A patch's status is its outcome.
    keys = ["id"] if fields.get("status") == "failed" else [*_DROPPED_KEYS]
    keys += ["type"] * (fields.get("type") == "message")
    if dropped := {key: fields.pop(key) for key in keys if key in fields}:
        fields[UNCOMPARED] = dropped
    if fields.get("type") == INSTRUCTIONS and not role.is_system:
        raise BadInput(f"instructions can't have the role {role}")
    numbered = tuple(replace(part, block=n) for n, part in enumerate(parts))
    return Message(role, numbered, Dialect.RESPONSES, fields)


def _read_model_block(block: Any) -> Part:
    if type_of(block) == "reasoning":
        fields, body = _split(block)
        part = sealed_part(body, Seal.ENCRYPTED, fields)
        lists = (block.get(key) for key in ("summary", "content"))
        texts = (b.get("text") for each in lists if isinstance(each, list) for b in _dicts(each))
        return replace(part, text="\n".join(text for text in texts if isinstance(text, str)))
    if not is_client_call(block):
        return _read_item(block)
    id, type = block.get("call_id"), type_of(block)
    if type == "function_call":
        return call_part(block.get("name"), id, block.get("arguments"), {**block, "arguments": ""})
    if type == "custom_tool_call":
        arguments = {"input": block.get("input")}
        return call_part(block.get("name"), id, arguments, {**block, "input": ""})
    arguments = {key: block[key] for key in ARGUMENT_KEYS if block.get(key) is not None}
    return call_part(type.removesuffix("_call"), id, arguments, block | dict.fromkeys(arguments))


def _read_item(block: Any) -> Part:
    """Text, or an item that goes out whole or not at all."""
    if not isinstance(block, dict):
        raise BadInput(f"a content block must be an object, not {json_type_name(block)}")
    if (text := block_text(block)) is not None:
        return Part(Kind.TEXT, text, fields={**block, "text": ""})
    fields, body = _split(block)
    type, shown = type_of(block), body
    if type == "image_generation_call" and body.get("result"):
        shown = {**body, "result": "[image]"}
    # Without its type, it can't be taken for another provider's block.
    flat = read_block({"type": "", "item": shown}, openai_image_tokens)
    tokens = flat.body_tokens + (shown is not body) * openai_image_tokens(
        *ASSUMED_IMAGE_SIZE, False
    )
    # A program and a request for approval are answered in a later message.
    tool, id = "", ""
    if type in ("program", "program_output"):
        tool, id = type * (type == "program"), block.get("call_id", "")
    elif type == "mcp_approval_request":
        tool, id = type, block.get("id", "")
    elif type == "mcp_approval_response":
        id = block.get("approval_request_id", "")
    text = flat.text.partition("\n")[2]
    return Part(
        Kind.OPAQUE, text, tool=tool, call_id=str(id), fields=fields, body=body, body_tokens=tokens
    )


def _read_output(fields: Json) -> Part:
    content, id = fields.get("content"), fields.get("call_id") or fields.get("id")
    if not type_of(fields).endswith("_output"):
        raise BadInput('a tool\'s result must be an item such as "function_call_output"')
    if isinstance(content, dict) and type_of(content) == "computer_screenshot":
        content = [{**content, "type": "input_image"}]
    if not (isinstance(content, list) and all(type_of(b) in _INPUT_TYPES for b in content)):
        return result_part(content, id, "", {}, openai_image_tokens)
    # An image that is given by its file's id is a block too.
    media = [read_block(b, openai_image_tokens) for b in content if block_text(b) is None]
    tokens = len(content) + sum(part.body_tokens for part in media)
    part = result_part(result_text(content), id, "", {}, openai_image_tokens)
    return replace(part, body=content, body_tokens=tokens)


def _split(block: Json) -> tuple[Json, Json]:
    """The fields that a client may drop, and the rest, by which the item is known."""
    fields = {
        key: value
        for key, value in block.items()
        if key in (*_DROPPED_KEYS, CONTINUES) or key.startswith(MESSAGE_PREFIX)
    }
    return fields, {key: value for key, value in block.items() if key not in fields}


def _dicts(values: list[Any]) -> list[Json]:
    return [value for value in values if isinstance(value, dict)]
