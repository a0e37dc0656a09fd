"""Open WebUI's export: a tree of messages, with reasoning and tool calls as markup in the text."""

import html
import json
import re
from typing import Any

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.readers.branches import active_branch
from ctxgc.formats.readers.contents import (
    attachment_blocks,
    convert_content,
    convert_tool_output,
    text_blocks,
    url_blocks,
)
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import as_object, dig, get_dicts, get_str, get_text, without_keys
from ctxgc.formats.readers.responses import read_item
from ctxgc.formats.values import FileRecord, Json

NAME = "Open WebUI"

_OPENING = re.compile(r'<details type="(reasoning|tool_calls)"([^<>]*)>|\A\s*<think>')
_ATTRIBUTE = re.compile(r'\s(\w+)="([^"]*)"')
_SUMMARY = re.compile(r"\A\s*<summary>.*?</summary>", re.DOTALL)
_QUOTE_MARK = re.compile(r"^> ?", re.MULTILINE)


def detect(body: Json) -> bool:
    return isinstance(dig(_chat(body), "history", "messages"), dict)


def read(body: Json) -> Draft:
    """The flat list of messages is only a copy of one branch, and may be out of date."""
    draft, chat = Draft(NAME), _chat(body)
    messages = chat["history"]["messages"]
    parents = {id: get_str(message, "parentId") for id, message in messages.items()}
    if system := get_str(chat.get("params"), "system") or get_str(chat, "system"):
        draft.add_message(Role.SYSTEM, text_blocks(system))
    model = ""
    for id in active_branch(parents, messages, get_str(chat["history"], "currentId"), draft):
        with draft.reading(FileRecord(f"message {id}", messages[id])):
            _read_message(as_object(messages[id]), draft)
        draft.close()
        model = get_str(messages[id], "model") or model
    draft.describe(without_keys({**chat, **body}, "chat", "history", "messages"), model=model)
    return draft


def _chat(body: Json) -> Json:
    return body["chat"] if isinstance(body.get("chat"), dict) else body


def _read_message(message: Json, draft: Draft) -> None:
    role = read_role(message.get("role"))
    files = [block for file in get_dicts(message, "files") for block in _file(file)]
    if role is not Role.ASSISTANT:
        draft.add_message(role, [*convert_content(message.get("content"), draft), *files])
        return
    if items := get_dicts(message, "output"):  # the content is then drawn from these
        for item in items:
            read_item({"role": "assistant", **item}, draft)
    elif text := get_text(message, "content"):
        _read_markup(text, draft)
    elif not files:
        draft.omit(Omission.EMPTY)
    draft.write(files)


def _read_markup(text: str, draft: Draft) -> None:
    position = 0
    while match := _OPENING.search(text, position):
        closing = "</details>" if match[1] else "</think>"
        if (end := text.find(closing, match.end())) < 0:
            break
        _write(text[position : match.start()].strip(), draft)
        inside, position = text[match.end() : end], end + len(closing)
        if match[1] == "tool_calls":
            _read_call({key: html.unescape(v) for key, v in _ATTRIBUTE.findall(match[2])}, draft)
        else:
            if match[1]:
                inside = _QUOTE_MARK.sub("", html.unescape(_SUMMARY.sub("", inside)))
            draft.close_if_complete()
            draft.think(inside.strip())
    _write(text[position:].strip() if position else text, draft)


def _write(text: str, draft: Draft) -> None:
    if text:
        draft.close_if_complete()
        draft.write(text_blocks(text))


def _read_call(call: dict[str, str], draft: Draft) -> None:
    id = draft.call(get_str(call, "name"), _decoded(call.get("arguments", "")), get_str(call, "id"))
    if "result" in call:
        draft.answer(convert_tool_output(_decoded(call["result"])), id, later=True)


def _decoded(attribute: str) -> Any:
    try:
        return json.loads(attribute)
    except (ValueError, RecursionError):
        return attribute


def _file(file: Json) -> list[Json]:
    name = get_str(file, "name")
    if file.get("type") == "image":
        return url_blocks(get_str(file, "url"), "image/*", name)
    return attachment_blocks(name, get_str(dig(file, "file", "data"), "content"))
