"""A model call's input and output. A trace has them in the shape of whichever library made it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.readers import gemini, langchain, responses
from ctxgc.formats.readers.contents import (
    convert_content,
    convert_tool_output,
    function_tool,
    text_blocks,
    url_blocks,
)
from ctxgc.formats.readers.draft import Draft
from ctxgc.formats.readers.fields import as_list, as_object, dig, get_str, number_records
from ctxgc.formats.readers.traces.spans import Span, decoded
from ctxgc.formats.values import Json, ReceivedMessage

_CALLS = ("tool_call", "tool_use", "tool-call", "function_call", "server_tool_call")
_RESULTS = ("tool_call_response", "tool_result", "tool-result", "server_tool_call_response")
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking")
_BLOCKS = ("text", "image", "image_url", *_CALLS, *_RESULTS, *_THOUGHTS)
_BEDROCK_BLOCKS = {"toolUse": "tool_use", "toolResult": "tool_result"}
_CALL_IDS = ("tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "call_id", "id")
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_SYSTEM_ATTRIBUTES = ("gen_ai.system_instructions", "gen_ai.system.instructions")


@dataclass(frozen=True, slots=True)
class ModelCall:
    span: Span
    system: list[ReceivedMessage]
    sent: list[ReceivedMessage]
    reply: list[ReceivedMessage]
    tools: list[Json]
    response_id: str
    previous_response_id: str


def read_call(span: Span, draft: Draft) -> ModelCall:
    """Read the span into an empty draft, which is left with the errors and omissions."""
    request, response = decoded(span.input), decoded(span.output)
    items = _sent_items(request, span.input)
    declared = [item["content"] for item in items if _is_declaration(item)]
    items = [item for item in items if not _is_declaration(item)]
    if not any(get_str(item, "role") in ("system", "developer") for item in items):
        items[:0] = _system_items(span, request, response)
    draft.read_each(number_records(items, "input message"), _read_item).close()
    count = len(draft.messages)
    draft.read_each(number_records(_reply_items(response, span.output), "reply"), _read_item)
    draft.close()
    sent = draft.messages[:count]
    leading = next((n for n, each in enumerate(sent) if not each.message.role.is_system), count)
    pydantic = decoded(span.attributes.get("model_request_parameters"))
    tools = (
        *(declared, dig(request, "tools"), dig(request, "config", "tools"), dig(response, "tools")),
        *(span.attributes.get("gen_ai.tool.definitions"), dig(pydantic, "function_tools")),
    )
    return ModelCall(
        span,
        sent[:leading],
        sent[leading:],
        draft.messages[count:],
        list(_declarations(next(filter(None, tools), None))),
        get_str(response, "id"),
        get_str(request, "previous_response_id") or get_str(response, "previous_response_id"),
    )


def _sent_items(request: Any, original: Any) -> list[Any]:
    if isinstance(request, dict) and not _is_message(request):
        keys = ("messages", "contents", "input", "prompt")
        request = decoded(next((request[key] for key in keys if request.get(key)), request))
    items = [decoded(item) for item in as_list(request)]
    if len(items) == 1 and isinstance(items[0], list):  # LangChain's batch of one
        items = items[0]
    if any(map(_is_message, items)):
        return items
    return [{"role": "user", "content": _as_text(request, original)}]


def _system_items(span: Span, request: Any, response: Any) -> list[Json]:
    holders = (request, dig(request, "config"))
    found = (
        *(dig(holder, key) for holder in holders for key in _SYSTEM_KEYS),
        dig(response, "instructions") if dig(response, "object") == "response" else None,
        *(_content(span.attributes.get(name)) for name in _SYSTEM_ATTRIBUTES),
    )
    system = next(filter(None, found), None)
    return [{"role": "system", "content": dig(system, "parts") or system}] if system else []


def _reply_items(response: Any, original: Any) -> list[Any]:
    if not response:
        return []
    inner = response
    for key in ("choices", "candidates"):
        inner = next(iter(as_list(dig(inner, key))), inner)
    if dig(inner, "object") == "response" or _are_messages(dig(inner, "output")):
        return as_list(inner.get("output"))
    items = [_unwrapped(item) for item in as_list(inner)]
    if all(map(_is_block, items)) and not responses.detect_log(items):
        return [{"role": "assistant", "content": items}]
    if _are_messages(items):
        return items
    return [{"role": "assistant", "content": _as_text(response, original)}]


def _unwrapped(item: Any) -> Any:
    """The message in a choice or a response. It may lack its role."""
    if _is_message(item) or _is_block(item) or not isinstance(item, dict):
        return item
    if dig(item, "content", "parts"):
        return {"role": "assistant", **item["content"]}
    if "message" in item and item.keys() & {"index", "finish_reason", "done"}:
        message = item["message"]
        return {
            "role": "assistant",
            **(message if isinstance(message, dict) else {"content": message}),
        }
    known = item.keys() & {
        "tool_calls",
        "toolCalls",
        "finishReason",
        "finish_reason",
        "stop_reason",
    }
    if known or item.keys() in ({"content"}, {"text"}, {"completion"}):
        return {"role": "assistant", "content": get_str(item, "text", "completion"), **item}
    return item


def _read_item(item: Json, draft: Draft) -> None:
    parts = item.get("parts")
    if parts and not any(dig(part, "type") for part in as_list(parts)):
        gemini.read_turn(item, draft)
    elif "role" not in item and langchain.detect_log([item]):
        langchain.read_message(item, draft)
    elif "role" not in item:
        responses.read_item(item, draft)
    else:
        role = read_role(item["role"])
        content = _content(parts or item.get("contents") or item.get("content"))
        if role is Role.ASSISTANT:
            _read_reply(item, content, draft)
        else:
            _read_prompt(item, role, content, draft)


def _read_prompt(item: Json, role: Role, content: Any, draft: Draft) -> None:
    blocks = [_typed(block) for block in as_list(content)]
    results = [block for block in blocks if dig(block, "type") in _RESULTS]
    for result in results:
        _read_result(result, draft)
    if role is Role.TOOL and not results:
        output = convert_tool_output(blocks if item.get("parts") else content)
        draft.answer(output, get_str(item, *_CALL_IDS), get_str(item, "name"))
    elif others := [b for block in blocks if block not in results for b in _blocks(block, draft)]:
        draft.add_message(Role.USER if role is Role.TOOL else role, others)


def _read_reply(item: Json, content: Any, draft: Draft) -> None:
    draft.close_if_complete()
    extras = item.get("additional_kwargs")
    draft.think(get_str(item, "reasoning_content") or get_str(extras, "reasoning_content"))
    listed = item.get("tool_calls") or item.get("toolCalls") or dig(extras, "tool_calls")
    calls = as_list(decoded(listed) or item.get("function_call"))
    for block in map(_typed, as_list(content)):
        type = get_str(block, "type")
        if type in _THOUGHTS:
            text = get_str(block, "thinking", "reasoning", "text", "content")
            signature = get_str(block, "signature", "data") if type != "reasoning" else ""
            draft.think(text, signature=signature, redacted=type == "redacted_thinking")
        elif type in _RESULTS:
            _read_result(block, draft, later=True)
        elif type not in _CALLS:
            draft.write(_blocks(block, draft))
        elif not calls:  # some libraries give each call in both places
            _read_tool_call(block, draft)
    for call in calls:
        _read_tool_call(as_object(decoded(call), "a tool call"), draft)


def _read_tool_call(call: Json, draft: Draft) -> None:
    function = dig(call, "function") or call
    arguments = (dig(function, key) for key in ("arguments", "args", "input"))
    tool, id = get_str(function, "name", "toolName"), get_str(call, *_CALL_IDS)
    draft.call(tool, next(filter(None, arguments), None), id)


def _read_result(block: Json, draft: Draft, *, later: bool = False) -> None:
    keys = ("response", "result", "output", "content")
    output = next((block[key] for key in keys if block.get(key) is not None), None)
    if isinstance(output, dict) and output.keys() == {"type", "value"}:  # Vercel's AI SDK
        output = output["value"]
    if isinstance(output, list) and all(map(_is_block, output)):
        output = list(map(_typed, output))
    id, tool = get_str(block, *_CALL_IDS), get_str(block, "name", "toolName")
    draft.answer(convert_tool_output(output), id, tool, later=later)


def _blocks(block: Any, draft: Draft) -> list[Json]:
    type, mime = get_str(block, "type"), get_str(block, "mime_type")
    if type == "blob":
        return url_blocks(f"data:{mime};base64,{get_str(block, 'content')}", mime)
    if type in ("uri", "file_data"):
        return url_blocks(get_str(block, "uri"), mime, get_str(block, "file_id"))
    if isinstance(block, dict | int | float) and not type:  # JSON that the trace has parsed
        return text_blocks(dumps(block))
    return convert_content(block, draft)


def _typed(block: Any) -> Any:
    """Give a block the type and the field for its text that most libraries use."""
    if not isinstance(block, dict):
        return block
    if block.get("type") == "text" and "text" not in block:
        return {"type": "text", "text": _as_text(block.get("content") or "", None)}
    if "type" in block:
        return block
    for key, type in _BEDROCK_BLOCKS.items():
        if isinstance(block.get(key), dict):
            return {**block[key], "type": type}
    if "toolName" in block:
        return {**block, "type": "tool-call"}
    return {**block, "type": "text"} if block.keys() == {"text"} else block


def _content(content: Any) -> Any:
    """An attribute can hold blocks only as JSON text. Other JSON text is what was said."""
    blocks = decoded(content)
    return (
        blocks if isinstance(blocks, list) and blocks and all(map(_is_block, blocks)) else content
    )


def _is_block(value: Any) -> bool:
    return isinstance(value, dict) and _typed(value).get("type") in _BLOCKS


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    said = value.keys() & {"content", "contents", "parts", "tool_calls", "function_call"}
    typed = langchain.detect_log([value]) or responses.detect_log([value])
    return bool("role" in value and said) or typed


def _are_messages(values: Any) -> bool:
    return isinstance(values, list) and any(map(_is_message, values))


def _as_text(value: Any, original: Any) -> str:
    if isinstance(value, str):
        return value
    return original if isinstance(original, str) and original[:1] != '"' else dumps(value)


def _is_declaration(item: Any) -> bool:
    """Langfuse's handler for LangChain lists the tools as messages."""
    if dig(item, "role") != "tool" or item.keys() & _CALL_IDS:
        return False
    return bool(dig(item, "content", "function", "name") or dig(item, "content", "input_schema"))


def _declarations(tools: Any) -> Iterator[Json]:
    for listed in map(decoded, as_list(decoded(tools))):
        grouped = dig(listed, "function_declarations") or dig(listed, "functionDeclarations")
        for tool in as_list(grouped or dig(listed, "function") or listed):
            if get_str(tool, "name"):
                schema = decoded(next(filter(None, map(tool.get, _SCHEMAS)), None))
                yield gemini.declaration(tool) if grouped else function_tool(tool, schema)
