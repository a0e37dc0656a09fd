"""OpenAI's Responses format, whose items Codex and Open WebUI also store."""

from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.readers.contents import convert_content, convert_tool_output, function_tool
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import (
    dig,
    get_dicts,
    get_list,
    get_str,
    get_text,
    number_records,
    without_keys,
)
from ctxgc.formats.values import FileRecord, Json, Skipped

NAME = "OpenAI Responses"
RUN_BY_PROVIDER = "[The provider ran this tool, and its result was not recorded.]"

_OUTPUT_SUFFIXES = ("_call_output", "tool_search_output")
_NOT_ARGUMENTS = ("type", "id", "call_id", "status", "name", "metadata")
_HOSTED_OUTPUT_KEYS = ("output", "outputs", "results", "result", "error")


def detect(body: Json) -> bool:
    if body.get("object") == "list":
        return isinstance(body.get("data"), list) and any(map(_is_item, body["data"]))
    if isinstance(input := body.get("input"), list):
        return any(map(_is_item, input))
    # Data sets of other kinds have an "input" too.
    request = isinstance(input, str) and "model" in body and not isinstance(body.get("output"), str)
    return request or body.get("object") == "response"


def detect_log(values: Sequence[Any]) -> bool:
    if any(dig(value, "tool_calls") or dig(value, "tool_call_id") for value in values):
        return False
    return any(map(_is_responses_item, values))


def read(body: Json) -> Draft:
    draft = Draft(NAME)
    if body.get("previous_response_id"):
        reason = "the messages before this request are held by the provider, and not in the file"
        draft.skipped.append(Skipped("previous_response_id", reason))
    items: list[Any] = []
    for key, role in (("instructions", "system"), ("input", "user"), ("data", ""), ("output", "")):
        if role and isinstance(body.get(key), str):
            items.append({"role": role, "content": body[key]})
        else:
            items += get_list(body, key)
    draft.read_each(number_records(items, "item"), read_item, "an item")
    tools = []
    with draft.skipping_errors(""):
        tools = [tool for each in get_dicts(body, "tools") for tool in _declaration(each)]
    draft.describe(without_keys(body, "instructions", "input", "data", "output"), tools)
    return draft


def read_log(records: Sequence[FileRecord]) -> Iterator[Draft]:
    draft = Draft(NAME).read_each(records, read_item, "an item")
    draft.settle()
    yield draft


def read_item(item: Json, draft: Draft) -> None:
    type = get_str(item, "type") or "message"
    if type == "message":
        _read_message(item, draft)
    elif type == "reasoning":
        read_reasoning(item, draft)
    elif type.endswith(_OUTPUT_SUFFIXES):
        output = item.get("output", item.get("tools"))
        draft.answer(convert_tool_output(output), get_str(item, "call_id", "id"))
    elif type.endswith("_call"):
        _read_call(item, type, draft)
    elif type in ("compaction", "compaction_summary"):
        draft.compacted(detail=", with a summary that only the provider can read")
    else:
        draft.omit(Omission.UNKNOWN, type)


def read_reasoning(item: Json, draft: Draft) -> None:
    blocks = [*get_dicts(item, "summary"), *get_dicts(item, "content")]
    text = "\n\n".join(get_text(block, "text") for block in blocks)
    data = get_text(item, "encrypted_content")
    if not (text or data):
        draft.omit(Omission.EMPTY)
        return
    draft.close_if_complete()
    draft.think(text, encrypted=encrypted_reasoning(data, get_str(item, "id")))


def encrypted_reasoning(data: str, id: str) -> Json | None:
    named = {"id": id} if id else {}
    return {"data": data, "format": "openai-responses-v1", **named} if data else None


def _read_message(item: Json, draft: Draft) -> None:
    role, blocks = read_role(item.get("role")), convert_content(item.get("content"), draft)
    if role is Role.ASSISTANT and blocks:
        draft.close_if_complete()
        draft.write(blocks)
    else:
        draft.add_message(role, blocks)


def _read_call(item: Json, type: str, draft: Draft) -> None:
    tool, id = get_str(item, "name") or type.removesuffix("_call"), get_str(item, "call_id", "id")
    if type == "function_call":
        draft.call(get_str(item, "name"), item.get("arguments"), id)
    elif type == "custom_tool_call":
        draft.call(get_str(item, "name"), get_text(item, "input"), id, free_text=True)
    else:
        rest = without_keys(item, *_NOT_ARGUMENTS, *_HOSTED_OUTPUT_KEYS)
        arguments = item.get("arguments") or item.get("action") or rest
        if item.get("call_id"):
            draft.call(tool, arguments, id)
        else:  # a hosted tool, which has no item for its output
            draft.answer(_hosted_output(item, type), draft.call(tool, arguments, id), later=True)


def _hosted_output(item: Json, type: str) -> str | list[Json]:
    output = next((item[key] for key in _HOSTED_OUTPUT_KEYS if item.get(key)), RUN_BY_PROVIDER)
    if type == "image_generation_call" and item.get("result"):
        mime = f"image/{get_str(item, 'output_format') or 'png'}"
        output = {"type": "image", "mime_type": mime, "data": output}
    return convert_tool_output(output)


def _declaration(tool: Json) -> Iterator[Json]:
    """Convert a tool definition. Hosted tools have no chat equivalent, so stay in the envelope."""
    if tool.get("type") == "function":
        yield function_tool(tool, tool.get("parameters"))
    elif tool.get("type") == "custom":
        yield {"type": "custom", "custom": without_keys(tool, "type", "format")}


def _is_item(value: Any) -> bool:
    return bool(dig(value, "role")) or _is_responses_item(value)


def _is_responses_item(value: Any) -> bool:
    """Whether this can only be a Responses item. Anthropic also uses the type "message"."""
    type, content = get_str(value, "type"), dig(value, "content")
    if type == "message" and isinstance(content, list):
        return any(get_str(block, "type").startswith(("input_", "output_")) for block in content)
    if type == "reasoning":
        return "summary" in value or "encrypted_content" in value
    identified = type.endswith(("_call", *_OUTPUT_SUFFIXES)) and get_str(value, "call_id", "id")
    return bool(identified) or (type == "message" and isinstance(content, str) and "role" in value)
