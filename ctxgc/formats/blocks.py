"""Parse content blocks into parts. Logs mix both providers' blocks, so both are accepted."""

import json
from collections.abc import Iterator
from typing import Any

from ctxgc.engine.values import Kind, Part, Seal
from ctxgc.errors import BadInput
from ctxgc.formats.jsontext import json_type_name, sanitize_json
from ctxgc.formats.media import ImageTokens, anthropic_image_tokens, describe_and_count, read_media
from ctxgc.formats.values import Json

# Encrypted content is base64 of text, at about four bytes a token.
ENCRYPTED_CHARS_PER_TOKEN = 5

UNNAMED_TOOL = "unnamed_tool"

_TEXT_TYPES = ("text", "input_text", "output_text", None)
_ENCRYPTED_KEYS = ("encrypted_content", "encrypted_stdout", "encrypted_index", "signature", "data")


def read_block(block: Any, image_tokens: ImageTokens) -> Part:
    if (text := block_text(block)) is not None:
        fields = {**block, "type": "text", "text": ""} if isinstance(block, dict) else {}
        return Part(Kind.TEXT, text, fields=fields)
    if not isinstance(block, dict):
        raise BadInput(f"a content block must be an object, not {json_type_name(block)}")
    if media := read_media(block):
        description, tokens = describe_and_count(media, image_tokens)
        return Part(Kind.BLOB, description, body=block, body_tokens=tokens)
    match block.get("type"):
        case "text":
            raise BadInput(f'"text" must be text, not {json_type_name(block.get("text"))}')
        case "tool_use":
            fields = {**block, "input": {}}
            return call_part(block.get("name"), block.get("id"), block.get("input"), fields)
        case "tool_result":
            fields = {key: "" if key == "content" else value for key, value in block.items()}
            id = block.get("tool_use_id")
            return result_part(block.get("content"), id, "", fields, image_tokens)
        case "thinking" if isinstance(block.get("thinking"), list):  # Mistral's
            return Part(Kind.THOUGHT, thinking_text(block), body=block)
        case "thinking" if not block.get("signature"):
            fields = {**block, "thinking": ""}
            return Part(Kind.THOUGHT, str(block.get("thinking") or ""), fields=fields)
        case "thinking" | "redacted_thinking":
            return sealed_part(block, Seal.SIGNED, {})
    text, hidden_tokens = _flatten(block)
    tool = block["name"] if isinstance(block.get("name"), str) else ""
    is_call = str(block.get("type")).endswith("_tool_use")
    id = _id(block.get("id" if is_call else "tool_use_id"))
    fields = {"type": "compaction"} if is_compaction(block) else {}
    return Part(
        Kind.OPAQUE,
        text,
        tool=tool,
        call_id=id,
        fields=fields,
        body=block,
        body_tokens=hidden_tokens,
    )


def as_blocks(value: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": value}] if isinstance(value, str) else value


def is_compaction(block: Json | None) -> bool:
    """One with no content has failed, and the provider ignores it."""
    return bool(block and block.get("type") == "compaction" and block.get("content"))


def thinking_text(block: Json) -> str:
    """The text of a thinking block that is made of chunks."""
    return "".join(block_text(chunk) or "" for chunk in block["thinking"])


def block_text(block: Any) -> str | None:
    if isinstance(block, dict) and block.get("type") in _TEXT_TYPES:
        block = block.get("text")
    return block if isinstance(block, str) else None


def call_part(name: Any, id: Any, arguments: Any, fields: Json) -> Part:
    if not isinstance(name, str) or not name:
        if not id:
            raise BadInput("a tool call has no name")
        name = UNNAMED_TOOL  # models do omit it, and the call then stays in the history
    text = _arguments_json(arguments)
    return Part(Kind.TOOL_CALL, text, tool=name, call_id=_id(id), fields=fields)


def result_part(content: Any, id: Any, tool: str, fields: Json, image_tokens: ImageTokens) -> Part:
    body, tokens = None, 0
    if isinstance(content, list) and all(map(_is_block, content)):
        body = content
        parts = [read_block(block, image_tokens) for block in content]
        text = result_text(content)
        extras = [part for part in parts if part.kind is not Kind.TEXT]
        tokens = len(parts) - 1 if parts else 0
        tokens += sum(part.body_tokens + len(part.text) // 3 for part in extras)
    elif isinstance(content, str) or content is None:
        text = content or ""
    else:
        text = json.dumps(content, ensure_ascii=False)
    return Part(
        Kind.TOOL_RESULT,
        text,
        tool=tool,
        call_id=_id(id),
        fields=fields,
        body=body,
        body_tokens=tokens,
    )


def result_text(blocks: list[Any]) -> str:
    return "\n".join(text for block in blocks if (text := block_text(block)) is not None)


def sealed_part(body: Any, seal: Seal, fields: Json) -> Part:
    """A thought part for reasoning that the provider has signed or encrypted."""
    items = body if isinstance(body, list) else [body]
    blocks = [item for item in items if isinstance(item, dict)]
    texts = (block.get(key) for block in blocks for key in ("thinking", "text", "summary"))
    text = "\n".join(text for text in texts if isinstance(text, str))
    # The encrypted data holds the full reasoning; the readable text may be only a summary.
    hidden_tokens = max(0, _flatten(body)[1] - len(text) // 4)
    return Part(Kind.THOUGHT, text, seal=seal, fields=fields, body=body, body_tokens=hidden_tokens)


def _is_block(value: Any) -> bool:
    """Tell a content block from an item of a plain JSON list that happens to have a "type"."""
    if not isinstance(value, dict):
        return False
    if value.get("type") in ("search_result", "tool_reference", "browser_state"):
        return True
    if "type" in value and block_text(value) is not None:
        return True
    media = read_media(value)
    return media is not None and bool(media.link or media.text or "source" in value)


def _id(value: Any) -> str:
    return "" if value is None else str(value)


def _arguments_json(arguments: Any) -> str:
    """The arguments as a valid JSON object. Providers reject the cut-off ones that models write."""
    value = arguments
    if isinstance(arguments, str) and arguments.strip():
        try:
            parsed = json.loads(arguments)
            value = sanitize_json(parsed)
        except (ValueError, RecursionError, BadInput):
            value = arguments
        else:
            if isinstance(parsed, dict) and value == parsed:
                return arguments
    elif arguments is None or isinstance(arguments, str):
        value = {}
    return json.dumps(value if isinstance(value, dict) else {"_raw": value}, ensure_ascii=False)


def _flatten(value: Any) -> tuple[str, int]:
    """Flatten an unknown block to text, and count the tokens of its encrypted data and media."""
    hidden_tokens = 0

    def lines(value: Any, key: str) -> Iterator[str]:
        nonlocal hidden_tokens
        if isinstance(value, dict) and (media := read_media(value)) and media.data:
            description, tokens = describe_and_count(media, anthropic_image_tokens)
            hidden_tokens += tokens
            yield description
        elif isinstance(value, dict):
            for name, item in value.items():
                yield from lines(item, name)
        elif isinstance(value, list):
            for item in value:
                yield from lines(item, key)
        elif isinstance(value, str) and key in _ENCRYPTED_KEYS and " " not in value:
            hidden_tokens += len(value) // ENCRYPTED_CHARS_PER_TOKEN
        elif value is not None and key not in ("id", "tool_use_id"):
            yield f"{key}: {value}"

    text = "\n".join(lines(value, ""))
    return text, hidden_tokens
