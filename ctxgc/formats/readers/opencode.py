"""opencode's export: messages made of parts, where a tool's part holds its call and its result."""

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.chat_messages import read_role, time_of
from ctxgc.formats.readers.contents import linked, output_of, written
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import (
    as_object,
    dig,
    label,
    list_in,
    numbered,
    object_in,
    objects_in,
    text_in,
)
from ctxgc.formats.readers.responses import sealed
from ctxgc.formats.values import Json

NAME = "opencode"

_BOOKKEEPING = ("step-start", "step-finish", "snapshot", "patch", "agent", "retry")


def detect(body: Json) -> bool:
    messages = body.get("messages")
    if not (isinstance(messages, list) and isinstance(body.get("info"), dict)):
        return False
    return not messages or any(dig(message, "info") for message in messages)


def read(body: Json) -> Draft:
    draft, info, model = Draft(NAME), object_in(body, "info"), ""
    for record in numbered(list_in(body, "messages")):
        with draft.reading(record, dig(record.value, "info", "time")):
            _read_message(as_object(record.value), draft)
        draft.close()
        model = label(dig(record.value, "info"), "modelID") or model
    time = time_of({"time": dig(info, "time", "created")})
    draft.describe(info, parent_id=label(info, "parentID"), model=model, time=time)
    return draft


def _read_message(message: Json, draft: Draft) -> None:
    info, parts = object_in(message, "info"), objects_in(message, "parts")
    role = read_role(info.get("role"))
    texts = [part for part in parts if part.get("type") == "text"]
    if any(part.get("type") == "compaction" for part in parts):
        draft.compacted()
    elif role is Role.ASSISTANT and info.get("summary") is True and draft.messages:
        draft.compacted("\n\n".join(text_in(part, "text") for part in texts))
    elif role is Role.ASSISTANT:
        for part in parts:
            _read_reply(part, draft)
    else:
        if texts and all(part.get("synthetic") for part in texts):
            draft.origin.author = NAME
        draft.say(role, [block for part in parts for block in _blocks(part, draft)])


def _read_reply(part: Json, draft: Draft) -> None:
    if part.get("type") == "reasoning":
        openai = dig(part, "metadata", "openai")
        draft.think(
            text_in(part, "text"),
            signature=label(dig(part, "metadata", "anthropic"), "signature"),
            encrypted=sealed(label(openai, "reasoningEncryptedContent"), label(openai, "itemId")),
        )
    elif part.get("type") == "tool":
        state = object_in(part, "state")
        id = draft.call(label(part, "tool"), state.get("input"), label(part, "callID"))
        if "output" in state or "error" in state:  # a tool that is still running has neither
            output = output_of(state.get("output") or state.get("error"))
            files = [block for file in objects_in(state, "attachments") for block in _file(file)]
            if files and isinstance(output, str):
                output = [*written(output), *files]
            draft.answer(output, id, later=True)
    else:
        if part.get("type") == "step-start":  # older versions put every step in one message
            draft.move_on()
        draft.write(_blocks(part, draft))


def _blocks(part: Json, draft: Draft) -> list[Json]:
    match type := label(part, "type"):
        case "text":
            return written(text_in(part, "text"))
        case "subtask":
            return written(text_in(part, "prompt"))
        case "file":
            return _file(part)
    draft.omit(Omission.BOOKKEEPING if type in _BOOKKEEPING else Omission.UNKNOWN, type)
    return []


def _file(part: Json) -> list[Json]:
    return linked(label(part, "url"), label(part, "mime"), label(part, "filename"))
