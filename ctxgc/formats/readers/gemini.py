"""Gemini's requests and histories, in the API's spelling or the Python library's."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.jsontext import sanitize_json
from ctxgc.formats.readers.contents import (
    convert_tool_output,
    function_tool,
    text_blocks,
    url_blocks,
)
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
    number_records,
    without_keys,
)
from ctxgc.formats.values import FileRecord, Json

NAME = "Gemini"

_UNDERSCORED = re.compile(r"_([a-z])")
_CODE_TOOL = "code_execution"


def detect(body: Json) -> bool:
    return detect_log(as_list(body.get(_turns_key(body))))


def detect_log(values: Sequence[Any]) -> bool:
    return most_match(
        values, lambda value: "parts" in value and not value.keys() & {"content", "info"}
    )


def read(body: Json) -> Draft:
    draft, request = Draft(NAME), _camel_case_keys(body)
    request = {**_camel_case_keys(get_dict(request, "config")), **request}
    if system := request.get("systemInstruction"):
        with draft.reading(FileRecord("systemInstruction", system)):
            parts = read_parts(system.get("parts") if isinstance(system, dict) else system)
            draft.add_message(
                Role.SYSTEM, [block for part in parts for block in part_blocks(part, draft)]
            )
    draft.read_each(number_records(as_list(body[_turns_key(body)])), read_turn)
    tools = []
    with draft.skipping_errors(""):
        tools = [
            declaration(function)
            for tool in get_dicts(request, "tools")
            for function in get_dicts(_camel_case_keys(tool), "functionDeclarations")
        ]
    model = get_str(body, "model").removeprefix("models/")
    draft.describe(without_keys(body, _turns_key(body)), tools, model=model)
    return draft


def read_log(records: Sequence[FileRecord]) -> Iterator[Draft]:
    yield Draft(NAME).read_each(records, read_turn)


def _turns_key(body: Json) -> str:
    """Gemini CLI saves a chat under "history"."""
    return "contents" if "contents" in body else "history"


def read_turn(turn: Json, draft: Draft) -> None:
    role, parts = read_role(turn.get("role") or "user"), read_parts(turn.get("parts"))
    if role is Role.ASSISTANT and parts:
        draft.close_if_complete()
        for part in parts:
            read_reply_part(part, draft)
    else:
        _read_prompt(role, parts, draft)


def _read_prompt(role: Role, parts: list[Json], draft: Draft) -> None:
    others = [part for part in parts if "functionResponse" not in part]
    for part in parts:
        if result := get_dict(part, "functionResponse"):
            output = convert_tool_output(result.get("response"))
            draft.answer(output, get_str(result, "id"), get_str(result, "name"))
    if others or not parts:
        draft.add_message(role, [block for part in others for block in part_blocks(part, draft)])


def read_reply_part(part: Json, draft: Draft) -> None:
    signature = get_str(part, "thoughtSignature")
    if call := get_dict(part, "functionCall"):
        # Where Gemini's OpenAI-compatible endpoint expects it.
        extra = {"extra_content": {"google": {"thought_signature": signature}}} if signature else {}
        draft.call(get_str(call, "name"), call.get("args"), get_str(call, "id"), **extra)
        return
    if signature:
        draft.think("", encrypted={"data": signature, "format": "google-gemini-v1"})
    if part.get("thought"):
        draft.think(get_text(part, "text"))
    elif "executableCode" in part:
        draft.call(_CODE_TOOL, part["executableCode"])
    elif "codeExecutionResult" in part:
        draft.answer(
            convert_tool_output(dig(part, "codeExecutionResult", "output")), tool=_CODE_TOOL
        )
    else:
        draft.write(part_blocks(part, draft))


def part_blocks(part: Json, draft: Draft) -> list[Json]:
    if file := _camel_case_keys(get_dict(part, "inlineData") or get_dict(part, "fileData")):
        mime = get_str(file, "mimeType")
        # The Python library writes base64 in its URL-safe alphabet.
        data = get_text(file, "data").replace("-", "+").replace("_", "/")
        url = f"data:{mime};base64,{data}" if data else get_str(file, "fileUri")
        return url_blocks(url, mime, get_str(file, "displayName"))
    if "text" not in part and (unknown := sorted(part.keys() - {"thought", "thoughtSignature"})):
        draft.omit(Omission.UNKNOWN, f"{unknown[0]} part")
    return text_blocks(get_text(part, "text"))


def read_parts(parts: Any) -> list[Json]:
    return [
        {"text": p} if isinstance(p, str) else _camel_case_keys(as_object(p, "a part"))
        for p in as_list(parts)
    ]


def _camel_case_keys(fields: Json) -> Json:
    """Convert keys to camelCase, and drop the Python library's nulls for unset fields."""
    return {
        _UNDERSCORED.sub(lambda match: match[1].upper(), key): value
        for key, value in fields.items()
        if value is not None
    }


def declaration(function: Json) -> Json:
    function = _camel_case_keys(function)
    schema = function.get("parametersJsonSchema")
    return function_tool(
        function, schema or _json_schema(sanitize_json(function.get("parameters")))
    )


def _json_schema(value: Any) -> Any:
    """Gemini writes types in capitals, which other providers refuse."""
    if isinstance(value, list):
        return list(map(_json_schema, value))
    if not isinstance(value, dict):
        return value
    return {
        key: item.lower() if key == "type" and isinstance(item, str) else _json_schema(item)
        for key, item in value.items()
        if item is not None
    }
