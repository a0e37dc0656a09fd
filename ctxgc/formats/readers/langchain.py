"""LangChain's messages, as `messages_to_dict`, `dumpd` or `model_dump` write them."""

from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.readers.contents import convert_content, convert_tool_output
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import (
    as_list,
    as_object,
    dig,
    get_dict,
    get_dicts,
    get_str,
    get_text,
    most_match,
)
from ctxgc.formats.readers.responses import read_reasoning
from ctxgc.formats.values import FileRecord, Json

NAME = "LangChain"

_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")


def detect_log(values: Sequence[Any]) -> bool:
    return most_match(values, lambda value: _fields(value) is not None)


def read_log(records: Sequence[FileRecord]) -> Iterator[Draft]:
    draft, model = Draft(NAME), ""
    for record in records:
        with draft.reading(record):
            read_message(as_object(record.value), draft)
            metadata = dig(_fields(record.value), "response_metadata")
            model = get_str(metadata, "model_name", "model") or model
        draft.close()
    draft.describe({}, model=model)
    yield draft


def _fields(message: Json) -> Any:
    if "lc" in message:
        return message.get("kwargs")
    if "type" in message and isinstance(data := message.get("data"), dict):
        return data if "content" in data else None
    flat = "additional_kwargs" in message or message.get("type") in ("human", "ai")
    return message if flat and "content" in message else None


def _type(message: Json) -> str:
    """The message's type. `dumpd` gives it as a class path that ends in, say, AIMessageChunk."""
    path = message.get("id") if "lc" in message else None
    name = str(path[-1]) if path and isinstance(path, list) else get_str(message, "type")
    return name.lower().removesuffix("chunk").removesuffix("message")


def read_message(message: Json, draft: Draft) -> None:
    type, fields = _type(message), as_object(_fields(message), "a message's data")
    if type == "remove":
        draft.omit(Omission.BOOKKEEPING, type)
        return
    role = read_role(fields.get("role") if type == "chat" else type)
    if role is Role.TOOL:
        output = convert_tool_output(fields.get("content"))
        draft.answer(output, get_str(fields, "tool_call_id"), get_str(fields, "name"))
        return
    draft.origin.author = get_str(fields, "name")
    if role is Role.ASSISTANT:
        _read_reply(fields, draft)
    else:
        draft.add_message(role, convert_content(fields.get("content"), draft))


def _read_reply(fields: Json, draft: Draft) -> None:
    extras, content = get_dict(fields, "additional_kwargs"), fields.get("content")
    draft.think(get_str(extras, "reasoning_content"))
    inline: list[Json] = []
    for block in as_list(content):
        type = get_str(block, "type")
        if type in _CALL_BLOCKS:
            inline.append(block)
        elif type == "reasoning" and "reasoning" not in block:
            read_reasoning(block, draft)
        elif type in ("thinking", "reasoning"):
            signature = get_str(block, "signature") or get_str(block.get("extras"), "signature")
            draft.think(get_text(block, type), signature=signature)
        else:
            draft.write(convert_content(block, draft))
    # The same calls may be in any of these places.
    calls = (
        get_dicts(fields, "tool_calls") + get_dicts(fields, "invalid_tool_calls")
        or get_dicts(extras, "tool_calls")
        or inline
        or as_list(extras.get("function_call"))
    )
    for call in calls:
        function = dig(call, "function") or call
        arguments = dig(function, "args") or dig(function, "arguments") or dig(function, "input")
        draft.call(get_str(function, "name"), arguments or {}, get_str(call, "call_id", "id"))
    if not (content or calls or extras.get("reasoning_content")):
        draft.omit(Omission.EMPTY)
