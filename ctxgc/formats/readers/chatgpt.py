"""ChatGPT's data export: each conversation is a tree of nodes."""

import json
from itertools import groupby
from typing import Any

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.readers.branches import active_branch
from ctxgc.formats.readers.contents import attached, written
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import (
    as_object,
    dig,
    label,
    list_in,
    object_in,
    objects_in,
    text_in,
    without,
)
from ctxgc.formats.values import Json, Record

NAME = "ChatGPT"

_REASONING_TYPES = ("thoughts", "reasoning_recap")
_CONTEXT_TYPES = ("user_editable_context", "model_editable_context")
# Each type of content has its own field for its text.
_TEXT_KEYS = (
    "text",
    "result",
    "content",
    "user_profile",
    "user_instructions",
    "model_set_context",
)


def detect(body: Json) -> bool:
    mapping = body.get("mapping")
    nodes = mapping.values() if isinstance(mapping, dict) else ()
    return "mapping" in body and ("current_node" in body or any(dig(n, "message") for n in nodes))


def read(body: Json) -> Draft:
    draft, nodes = Draft(NAME), object_in(body, "mapping")
    parents = {id: label(node, "parent") for id, node in nodes.items()}
    messages = {
        id: node.get("message") if isinstance(node, dict) else node for id, node in nodes.items()
    }
    messages = {id: message for id, message in messages.items() if message is not None}
    branch = active_branch(parents, messages, label(body, "current_node"), draft)
    for tool, ids in groupby(branch, lambda id: _tool_of(messages[id])):
        records = [Record(f"message {id}", messages[id]) for id in ids]
        if tool:
            _read_results(records, tool, draft)
        else:
            draft.read_each(records, _read_message)
    models = (label(dig(messages[id], "metadata"), "model_slug") for id in reversed(branch))
    model = next(filter(None, models), label(body, "default_model_slug"))
    draft.describe(without(body, "mapping"), model=model)
    return draft


def _tool_of(message: Any) -> str:
    author = dig(message, "author")
    return (label(author, "name") or "tool") if label(author, "role").lower() == "tool" else ""


def _read_results(records: list[Record], tool: str, draft: Draft) -> None:
    """One call may be answered by several nodes, such as a quote from each page."""
    blocks: list[Json] = []
    for record in records:
        with draft.reading(record):
            blocks += _blocks(object_in(record.value, "content"), draft)
    text = "\n\n".join(block["text"] for block in blocks)
    draft.origin.sources = [record.value for record in records]
    if text or draft.calling:
        draft.answer(text, tool="" if draft.calling else tool)
    else:
        draft.omit(Omission.EMPTY, count=len(records))


def _read_message(message: Json, draft: Draft) -> None:
    role, content = read_role(dig(message, "author", "role")), object_in(message, "content")
    metadata, type = object_in(message, "metadata"), content.get("content_type")
    blocks = _blocks(content, draft)
    if metadata.get("is_visually_hidden_from_conversation"):
        draft.origin.author = NAME
    if type in _CONTEXT_TYPES:
        draft.say(Role.SYSTEM, blocks)
    elif role is not Role.ASSISTANT:
        files = objects_in(metadata, "attachments")  # images are among the parts as well
        names = (label(f, "name") for f in files if not label(f, "mime_type").startswith("image/"))
        draft.say(role, [*blocks, *(block for name in names for block in attached(name))])
    elif (recipient := label(message, "recipient")) not in ("", "all"):
        draft.call(recipient, _arguments("\n".join(block["text"] for block in blocks)))
    elif blocks:
        if draft.calling:  # some tools, such as the memory, leave no result
            draft.close()
        draft.move_on()
        if type in _REASONING_TYPES:
            draft.think("\n\n".join(block["text"] for block in blocks))
        else:
            draft.write(blocks)
    else:
        draft.omit(Omission.EMPTY)


def _blocks(content: Json, draft: Draft) -> list[Json]:
    blocks = []
    for part in list_in(content, "parts"):
        if isinstance(part, str | None):
            blocks += written(part or "")
        elif "text" in as_object(part, "a part"):  # what was said in a voice chat
            blocks += written(text_in(part, "text"))
        elif "asset_pointer" in (type := label(part, "content_type")):
            kind = "image" if "image" in type else "file"
            blocks += attached(label(part, "asset_pointer"), kind=kind)
        else:
            draft.omit(Omission.UNKNOWN, f"{type} part")
    for thought in objects_in(content, "thoughts"):
        blocks += written(f"{text_in(thought, 'summary')}\n{text_in(thought, 'content')}".strip())
    blocks += [block for key in _TEXT_KEYS for block in written(text_in(content, key))]
    if not content.keys() & {"parts", "thoughts", *_TEXT_KEYS}:
        draft.omit(Omission.UNKNOWN, f"{label(content, 'content_type') or 'missing'} content")
    return blocks


def _arguments(text: str) -> Any:
    """Some tools take JSON, and others code or a command."""
    try:
        return text if isinstance(json.loads(text), dict) else {"input": text}
    except (ValueError, RecursionError):
        return {"input": text}
