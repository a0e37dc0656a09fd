"""ChatGPT's data export: each conversation is a tree of nodes."""

import json
from itertools import groupby
from typing import Any

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.readers.branches import active_branch
from ctxgc.formats.readers.contents import attachment_blocks, text_blocks
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import (
    as_object,
    dig,
    get_dict,
    get_dicts,
    get_list,
    get_str,
    get_text,
    without_keys,
)
from ctxgc.formats.values import FileRecord, Json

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
    draft, nodes = Draft(NAME), get_dict(body, "mapping")
    parents = {id: get_str(node, "parent") for id, node in nodes.items()}
    messages = {
        id: node.get("message") if isinstance(node, dict) else node for id, node in nodes.items()
    }
    messages = {id: message for id, message in messages.items() if message is not None}
    branch = active_branch(parents, messages, get_str(body, "current_node"), draft)
    for tool, ids in groupby(branch, lambda id: _tool_of(messages[id])):
        records = [FileRecord(f"message {id}", messages[id]) for id in ids]
        if tool:
            _read_results(records, tool, draft)
        else:
            draft.read_each(records, _read_message)
    models = (get_str(dig(messages[id], "metadata"), "model_slug") for id in reversed(branch))
    model = next(filter(None, models), get_str(body, "default_model_slug"))
    draft.describe(without_keys(body, "mapping"), model=model)
    return draft


def _tool_of(message: Any) -> str:
    author = dig(message, "author")
    return (get_str(author, "name") or "tool") if get_str(author, "role").lower() == "tool" else ""


def _read_results(records: list[FileRecord], tool: str, draft: Draft) -> None:
    """One call may be answered by several nodes, such as a quote from each page."""
    blocks: list[Json] = []
    for record in records:
        with draft.reading(record):
            blocks += _blocks(get_dict(record.value, "content"), draft)
    text = "\n\n".join(block["text"] for block in blocks)
    draft.origin.sources = [record.value for record in records]
    if text or draft.awaits_result:
        draft.answer(text, tool="" if draft.awaits_result else tool)
    else:
        draft.omit(Omission.EMPTY, count=len(records))


def _read_message(message: Json, draft: Draft) -> None:
    role, content = read_role(dig(message, "author", "role")), get_dict(message, "content")
    metadata, type = get_dict(message, "metadata"), content.get("content_type")
    blocks = _blocks(content, draft)
    if metadata.get("is_visually_hidden_from_conversation"):
        draft.origin.author = NAME
    if type in _CONTEXT_TYPES:
        draft.add_message(Role.SYSTEM, blocks)
    elif role is not Role.ASSISTANT:
        files = get_dicts(metadata, "attachments")  # images are among the parts as well
        names = (
            get_str(f, "name") for f in files if not get_str(f, "mime_type").startswith("image/")
        )
        draft.add_message(
            role, [*blocks, *(block for name in names for block in attachment_blocks(name))]
        )
    elif (recipient := get_str(message, "recipient")) not in ("", "all"):
        draft.call(recipient, _arguments("\n".join(block["text"] for block in blocks)))
    elif blocks:
        if draft.awaits_result:  # some tools, such as the memory, leave no result
            draft.close()
        draft.close_if_complete()
        if type in _REASONING_TYPES:
            draft.think("\n\n".join(block["text"] for block in blocks))
        else:
            draft.write(blocks)
    else:
        draft.omit(Omission.EMPTY)


def _blocks(content: Json, draft: Draft) -> list[Json]:
    blocks = []
    for part in get_list(content, "parts"):
        if isinstance(part, str | None):
            blocks += text_blocks(part or "")
        elif "text" in as_object(part, "a part"):  # what was said in a voice chat
            blocks += text_blocks(get_text(part, "text"))
        elif "asset_pointer" in (type := get_str(part, "content_type")):
            kind = "image" if "image" in type else "file"
            blocks += attachment_blocks(get_str(part, "asset_pointer"), kind=kind)
        else:
            draft.omit(Omission.UNKNOWN, f"{type} part")
    for thought in get_dicts(content, "thoughts"):
        blocks += text_blocks(
            f"{get_text(thought, 'summary')}\n{get_text(thought, 'content')}".strip()
        )
    blocks += [block for key in _TEXT_KEYS for block in text_blocks(get_text(content, key))]
    if not content.keys() & {"parts", "thoughts", *_TEXT_KEYS}:
        draft.omit(Omission.UNKNOWN, f"{get_str(content, 'content_type') or 'missing'} content")
    return blocks


def _arguments(text: str) -> Any:
    """Some tools take JSON, and others code or a command."""
    try:
        return text if isinstance(json.loads(text), dict) else {"input": text}
    except (ValueError, RecursionError):
        return {"input": text}
