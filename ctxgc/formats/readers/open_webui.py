"""Open WebUI's export: a tree of messages, with reasoning and tool calls as markup in the text."""

import html
import json
import re
from typing import Any

from ctxgc.engine.values import Role
from ctxgc.formats.dialects.chat_messages import read_role
from ctxgc.formats.readers.branches import active_branch
from ctxgc.formats.readers.contents import attached, blocks_of, linked, output_of, written
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import as_object, dig, label, objects_in, text_in, without
from ctxgc.formats.readers.responses import read_item
from ctxgc.formats.values import Json, Record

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
    parents = {id: label(message, "parentId") for id, message in messages.items()}
    if system := label(chat.get("params"), "system") or label(chat, "system"):
        draft.say(Role.SYSTEM, written(system))
    model = ""
    for id in active_branch(parents, messages, label(chat["history"], "currentId"), draft):
        with draft.reading(Record(f"message {id}", messages[id])):
            _read_message(as_object(messages[id]), draft)
        draft.close()
        model = label(messages[id], "model") or model
    draft.describe(without({**chat, **body}, "chat", "history", "messages"), model=model)
    return draft


def _chat(body: Json) -> Json:
    return body["chat"] if isinstance(body.get("chat"), dict) else body


def _read_message(message: Json, draft: Draft) -> None:
    role = read_role(message.get("role"))
    files = [block for file in objects_in(message, "files") for block in _file(file)]
    if role is not Role.ASSISTANT:
        draft.say(role, [*blocks_of(message.get("content"), draft), *files])
        return
    if items := objects_in(message, "output"):  # the content is then drawn from these
        for item in items:
            read_item({"role": "assistant", **item}, draft)
    elif text := text_in(message, "content"):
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
            draft.move_on()
            draft.think(inside.strip())
    _write(text[position:].strip() if position else text, draft)


def _write(text: str, draft: Draft) -> None:
    if text:
        draft.move_on()
        draft.write(written(text))


def _read_call(call: dict[str, str], draft: Draft) -> None:
    id = draft.call(label(call, "name"), _decoded(call.get("arguments", "")), label(call, "id"))
    if "result" in call:
        draft.answer(output_of(_decoded(call["result"])), id, later=True)


def _decoded(attribute: str) -> Any:
    try:
        return json.loads(attribute)
    except (ValueError, RecursionError):
        return attribute


def _file(file: Json) -> list[Json]:
    name = label(file, "name")
    if file.get("type") == "image":
        return linked(label(file, "url"), "image/*", name)
    return attached(name, label(dig(file, "file", "data"), "content"))
