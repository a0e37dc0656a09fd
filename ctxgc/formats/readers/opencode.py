"""opencode's export: messages made of parts, where a tool's part holds its call and its result."""

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.chat_messages import read_role, read_timestamp
from ctxgc.formats.readers.contents import convert_tool_output, text_blocks, url_blocks
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import (
    as_object,
    dig,
    get_dict,
    get_dicts,
    get_list,
    get_str,
    get_text,
    number_records,
)
from ctxgc.formats.readers.responses import encrypted_reasoning
from ctxgc.formats.values import Json

NAME = "opencode"

_BOOKKEEPING = ("step-start", "step-finish", "snapshot", "patch", "agent", "retry")


def detect(body: Json) -> bool:
    messages = body.get("messages")
    if not (isinstance(messages, list) and isinstance(body.get("info"), dict)):
        return False
    return not messages or any(dig(message, "info") for message in messages)


def read(body: Json) -> Draft:
    draft, info, model = Draft(NAME), get_dict(body, "info"), ""
    for record in number_records(get_list(body, "messages")):
        with draft.reading(record, dig(record.value, "info", "time")):
            _read_message(as_object(record.value), draft)
        draft.close()
        model = get_str(dig(record.value, "info"), "modelID") or model
    time = read_timestamp({"time": dig(info, "time", "created")})
    draft.describe(info, parent_id=get_str(info, "parentID"), model=model, time=time)
    return draft


def _read_message(message: Json, draft: Draft) -> None:
    info, parts = get_dict(message, "info"), get_dicts(message, "parts")
    role = read_role(info.get("role"))
    texts = [part for part in parts if part.get("type") == "text"]
    if any(part.get("type") == "compaction" for part in parts):
        draft.compacted()
    elif role is Role.ASSISTANT and info.get("summary") is True and draft.messages:
        draft.compacted("\n\n".join(get_text(part, "text") for part in texts))
    elif role is Role.ASSISTANT:
        for part in parts:
            _read_reply(part, draft)
    else:
        if texts and all(part.get("synthetic") for part in texts):
            draft.origin.author = NAME
        draft.add_message(role, [block for part in parts for block in _blocks(part, draft)])


def _read_reply(part: Json, draft: Draft) -> None:
    if part.get("type") == "reasoning":
        openai = dig(part, "metadata", "openai")
        draft.think(
            get_text(part, "text"),
            signature=get_str(dig(part, "metadata", "anthropic"), "signature"),
            encrypted=encrypted_reasoning(
                get_str(openai, "reasoningEncryptedContent"), get_str(openai, "itemId")
            ),
        )
    elif part.get("type") == "tool":
        state = get_dict(part, "state")
        id = draft.call(get_str(part, "tool"), state.get("input"), get_str(part, "callID"))
        if "output" in state or "error" in state:  # a tool that is still running has neither
            output = convert_tool_output(state.get("output") or state.get("error"))
            files = [block for file in get_dicts(state, "attachments") for block in _file(file)]
            if files and isinstance(output, str):
                output = [*text_blocks(output), *files]
            draft.answer(output, id, later=True)
    else:
        if part.get("type") == "step-start":  # older versions put every step in one message
            draft.close_if_complete()
        draft.write(_blocks(part, draft))


def _blocks(part: Json, draft: Draft) -> list[Json]:
    match type := get_str(part, "type"):
        case "text":
            return text_blocks(get_text(part, "text"))
        case "subtask":
            return text_blocks(get_text(part, "prompt"))
        case "file":
            return _file(part)
    draft.omit(Omission.BOOKKEEPING if type in _BOOKKEEPING else Omission.UNKNOWN, type)
    return []


def _file(part: Json) -> list[Json]:
    return url_blocks(get_str(part, "url"), get_str(part, "mime"), get_str(part, "filename"))
