"""OpenAI's Responses format, whose items Codex and Open WebUI also store."""

from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.readers.contents import blocks_of, declared, output_of
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import dig, label, list_in, numbered, objects_in, text_in, without
from ctxgc.formats.values import Json, Record, Skipped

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


def claims(values: Sequence[Any]) -> bool:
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
            items += list_in(body, key)
    draft.read_each(numbered(items, "item"), read_item, "an item")
    tools = []
    with draft.guarding(""):
        tools = [tool for each in objects_in(body, "tools") for tool in _declaration(each)]
    draft.describe(without(body, "instructions", "input", "data", "output"), tools)
    return draft


def read_log(records: Sequence[Record]) -> Iterator[Draft]:
    draft = Draft(NAME).read_each(records, read_item, "an item")
    draft.settle()
    yield draft


def read_item(item: Json, draft: Draft) -> None:
    type = label(item, "type") or "message"
    if type == "message":
        _read_message(item, draft)
    elif type == "reasoning":
        read_reasoning(item, draft)
    elif type.endswith(_OUTPUT_SUFFIXES):
        output = item.get("output", item.get("tools"))
        draft.answer(output_of(output), label(item, "call_id", "id"))
    elif type.endswith("_call"):
        _read_call(item, type, draft)
    elif type in ("compaction", "compaction_summary"):
        draft.compacted(detail=", with a summary that only the provider can read")
    else:
        draft.omit(Omission.UNKNOWN, type)


def read_reasoning(item: Json, draft: Draft) -> None:
    blocks = [*objects_in(item, "summary"), *objects_in(item, "content")]
    text = "\n\n".join(text_in(block, "text") for block in blocks)
    data = text_in(item, "encrypted_content")
    if not (text or data):
        draft.omit(Omission.EMPTY)
        return
    draft.move_on()
    draft.think(text, encrypted=sealed(data, label(item, "id")))


def sealed(data: str, id: str) -> Json | None:
    named = {"id": id} if id else {}
    return {"data": data, "format": "openai-responses-v1", **named} if data else None


def _read_message(item: Json, draft: Draft) -> None:
    role, blocks = read_role(item.get("role")), blocks_of(item.get("content"), draft)
    if role is Role.ASSISTANT and blocks:
        draft.move_on()
        draft.write(blocks)
    else:
        draft.say(role, blocks)


def _read_call(item: Json, type: str, draft: Draft) -> None:
    tool, id = label(item, "name") or type.removesuffix("_call"), label(item, "call_id", "id")
    if type == "function_call":
        draft.call(label(item, "name"), item.get("arguments"), id)
    elif type == "custom_tool_call":
        draft.call(label(item, "name"), text_in(item, "input"), id, free_text=True)
    else:
        rest = without(item, *_NOT_ARGUMENTS, *_HOSTED_OUTPUT_KEYS)
        arguments = item.get("arguments") or item.get("action") or rest
        if item.get("call_id"):
            draft.call(tool, arguments, id)
        else:  # a hosted tool, which has no item for its output
            draft.answer(_hosted_output(item, type), draft.call(tool, arguments, id), later=True)


def _hosted_output(item: Json, type: str) -> str | list[Json]:
    output = next((item[key] for key in _HOSTED_OUTPUT_KEYS if item.get(key)), RUN_BY_PROVIDER)
    if type == "image_generation_call" and item.get("result"):
        mime = f"image/{label(item, 'output_format') or 'png'}"
        output = {"type": "image", "mime_type": mime, "data": output}
    return output_of(output)


def _declaration(tool: Json) -> Iterator[Json]:
    """Convert a tool definition. Hosted tools have no chat equivalent, so stay in the envelope."""
    if tool.get("type") == "function":
        yield declared(tool, tool.get("parameters"))
    elif tool.get("type") == "custom":
        yield {"type": "custom", "custom": without(tool, "type", "format")}


def _is_item(value: Any) -> bool:
    return bool(dig(value, "role")) or _is_responses_item(value)


def _is_responses_item(value: Any) -> bool:
    """Whether this can only be a Responses item. Anthropic also uses the type "message"."""
    type, content = label(value, "type"), dig(value, "content")
    if type == "message" and isinstance(content, list):
        return any(label(block, "type").startswith(("input_", "output_")) for block in content)
    if type == "reasoning":
        return "summary" in value or "encrypted_content" in value
    identified = type.endswith(("_call", *_OUTPUT_SUFFIXES)) and label(value, "call_id", "id")
    return bool(identified) or (type == "message" and isinstance(content, str) and "role" in value)
