"""ShareGPT, as training sets have it, with tool calls as turns of JSON text."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.engine.values import Role
from ctxgc.errors import BadInput
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.readers.contents import (
    convert_content,
    convert_tool_output,
    function_tool,
    text_blocks,
)
from ctxgc.formats.readers.draft import Draft
from ctxgc.formats.readers.fields import (
    as_list,
    dig,
    get_str,
    get_text,
    most_match,
    number_records,
    without_keys,
)
from ctxgc.formats.request_fields import read_tools
from ctxgc.formats.values import FileRecord, Json

NAME = "ShareGPT"

_TOOL_CALL_ROLES = ("function_call", "function-call", "tool_call", "tool_calls")


def detect(body: Json) -> bool:
    turns = body.get("conversations")
    return isinstance(turns, list) and (not turns or any(get_str(t, "from", "role") for t in turns))


def detect_log(values: Sequence[Any]) -> bool:
    return most_match(values, lambda value: {"from", "value"} <= value.keys())


def read(body: Json) -> Draft:
    draft, tools = Draft(NAME), []
    if body.get("system"):
        with draft.reading(FileRecord("system", body["system"])):
            draft.add_message(Role.SYSTEM, text_blocks(get_text(body, "system")))
    draft.read_each(number_records(body["conversations"]), _read_turn)
    with draft.skipping_errors(""):
        tools = read_tools(_parse_json(body.get("tools") or None, '"tools"'))
    tools = [t if "function" in t else function_tool(t, t.get("parameters")) for t in tools]
    draft.describe(without_keys(body, "conversations", "system"), tools)
    return draft


def read_log(records: Sequence[FileRecord]) -> Iterator[Draft]:
    yield Draft(NAME).read_each(records, _read_turn)


def _read_turn(turn: Json, draft: Draft) -> None:
    speaker = get_str(turn, "from", "role").strip().lower()
    if not turn.keys() & {"value", "content"}:
        raise BadInput('it has no "value"')
    value = turn.get("value", turn.get("content"))
    if speaker in _TOOL_CALL_ROLES:
        for call in as_list(_parse_json(value, "a tool call")):
            draft.call(get_str(call, "name"), dig(call, "arguments") or dig(call, "parameters"))
    elif (role := read_role(speaker)) is Role.TOOL:
        for output in _outputs(value, draft.unanswered):
            draft.answer(convert_tool_output(output))
    else:
        draft.add_message(role, convert_content(value, draft))


def _outputs(value: Any, calls: int) -> list[Any]:
    """Parallel calls may be answered by one turn, with a list of their results."""
    try:
        outputs = _parse_json(value, "") if calls > 1 else None
    except BadInput:
        outputs = None
    return outputs if isinstance(outputs, list) and len(outputs) == calls else [value]


def _parse_json(value: Any, what: str) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise BadInput(f"{what} is not valid JSON") from None
