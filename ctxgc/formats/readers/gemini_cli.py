"""Gemini CLI's sessions: one object, or a log of messages and of the changes made to them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ctxgc.engine.values import Role
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.readers import gemini
from ctxgc.formats.readers.contents import convert_tool_output, text_blocks
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import (
    as_list,
    as_object,
    dig,
    get_dict,
    get_dicts,
    get_list,
    get_str,
    get_text,
    number_records,
    without_keys,
)
from ctxgc.formats.values import FileRecord, Json

NAME = "Gemini CLI"

_NOTICES = ("info", "warning", "error")
_COMMAND = re.compile(r"/[\w:-]+( .*)?")  # the model is not sent these
_OPENING = ("<session_context>", "This is the Gemini CLI.")
_INJECTED = (*_OPENING, "<hook_context>", "System: Please")
_STOCK_REPLY = "Got it. Thanks for the additional context!"
_SUMMARY = "<state_snapshot>"
_CALL_PARTS = ("functionCall", "functionResponse")


def detect(body: Json) -> bool:
    return _is_header(body) and isinstance(body.get("messages"), list)


def detect_log(values: Sequence[Any]) -> bool:
    return any(_is_header(value) or dig(value, "type") == "gemini" for value in values)


def read(body: Json) -> Draft:
    log = _Log(without_keys(body, "messages"))
    for record in number_records(body["messages"]):
        log.put(record)
    return log.finish()


def read_log(records: Sequence[FileRecord]) -> Iterator[Draft]:
    log = _Log({})
    for record in records:
        if _is_header(record.value) and record.value["sessionId"] != log.header.get("sessionId"):
            if log.messages:
                yield log.finish()
            log = _Log(without_keys(record.value, "messages"))
        with log.draft.skipping_errors(record.place):
            log.apply(record)
    yield log.finish()


def _is_header(value: Any) -> bool:
    return isinstance(value, dict) and {"sessionId", "projectHash"} <= value.keys()


class _Log:
    def __init__(self, header: Json) -> None:
        self.draft, self.header = Draft(NAME), header
        self.messages: dict[str, FileRecord] = {}
        self.summary = ""  # the id of one that has just come: what it covers is about to be removed
        self.compacted: set[str] = set()  # ids that the tool has dropped, and the history keeps
        self.copies: dict[str, str] = {}  # the ids that a compaction wrote again, to the originals'
        self.answered: set[str] = set()

    def apply(self, record: FileRecord) -> None:
        line = as_object(record.value, "a line")
        if "$rewindTo" in line:
            ids, first = list(self.messages), get_str(line, "$rewindTo")
            first, self.summary = self.copies.get(first, first), ""
            self.discard(ids[ids.index(first) :] if first in ids else ids)
        elif "$patch" in line:
            self.patch(get_dict(line, "$patch"))
        elif "$set" in line or _is_header(line):
            self.update(get_dict(line, "$set") or line, record.place)
        else:
            self.put(record)

    def put(self, record: FileRecord) -> None:
        """A message is written again whenever it gains something."""
        id = get_str(record.value, "id") or f"#{len(self.messages)}"
        if id in self.copies:
            return
        if id not in self.messages and _is_summary(record.value):
            self.summary = id
        self.messages[id] = record

    def remove(self, ids: Iterable[str]) -> None:
        """The tool drops these. It also drops its opening, which it writes again on resuming."""
        known = [id for id in ids if id in self.messages and id not in self.compacted]
        if self.summary:
            self.compacted.update(known)
            self.drop_copies()
        else:
            self.discard(i for i in known if not _text(self.messages[i].value).startswith(_OPENING))
        self.summary = ""

    def discard(self, ids: Iterable[str]) -> None:
        self.draft.omit(Omission.BRANCH, count=len([self.messages.pop(id) for id in set(ids)]))

    def drop_copies(self) -> None:
        """After a summary come a stock reply and the newest messages again, under new ids."""
        ids = list(self.messages)
        earlier = (id for id in ids if id in self.compacted)
        originals = {mark: id for id in earlier for mark in _marks(self.messages[id].value)}
        for id in ids[ids.index(self.summary) + 1 :]:
            marks = _marks(self.messages[id].value)
            if not all(mark in originals or mark == ("gemini", _STOCK_REPLY) for mark in marks):
                break
            self.copies[id] = originals.get(marks[0], id) if marks else id
            del self.messages[id]

    def update(self, fields: Json, place: str) -> None:
        self.header |= {"summary": fields["summary"]} if "summary" in fields else {}
        if "messages" not in fields:
            return
        for message in get_list(fields, "messages"):
            known = self.messages.get(get_str(message, "id"))
            # A shorter copy is one whose output the tool has masked.
            if not known or len(dumps(message)) > len(dumps(known.value)):
                self.put(FileRecord(place, message))
        kept = {get_str(message, "id") for message in fields["messages"]}
        self.remove([id for id in self.messages if id not in kept and id[0] != "#"])

    def patch(self, patch: Json) -> None:
        """Take the results that were missing. Other updates mask what the history should keep."""
        for update in [patch, *get_dicts(patch, "updates")]:
            known = self.messages.get(get_str(update, "id"))
            results = {get_str(c, "id"): c.get("result") for c in get_dicts(update, "toolCalls")}
            for call in get_dicts(known.value, "toolCalls") if known else ():
                if not call.get("result") and results.get(get_str(call, "id")):
                    call["result"] = results[get_str(call, "id")]
        if removed := get_list(patch, "removeIds"):
            self.remove(map(str, removed))

    def finish(self) -> Draft:
        draft, records, model = self.draft, list(self.messages.values()), ""
        said = [record for record in records if dig(record.value, "type") in ("user", "gemini")]
        for record in records:
            if said and record is said[-1] and record.value["type"] == "gemini":
                draft.settle()  # it may yet gain calls
            with draft.reading(record):
                self.read_message(as_object(record.value))
            draft.close()
            model = get_str(record.value, "model") or model
        # One session has several files after a compaction, or with sub-agents.
        id = "/".join(filter(None, (get_str(self.header, k) for k in ("sessionId", "startTime"))))
        title = get_str(self.header, "summary") or draft.opening()
        draft.describe(self.header, id=id, title=title, model=model)
        return draft

    def read_message(self, message: Json) -> None:
        type, draft = get_str(message, "type").lower(), self.draft
        if type in ("gemini", "model", "qwen"):
            self.read_reply(message)
        elif type != "user":
            why = Omission.BOOKKEEPING if type in _NOTICES else Omission.UNKNOWN
            draft.omit(why, type or "untyped")
        elif _is_summary(message) and draft.messages:
            draft.compacted(_text(message))
        elif _COMMAND.fullmatch(_text(message)):
            draft.omit(Omission.BOOKKEEPING, "command")
        else:
            parts = gemini.read_parts(message.get("content"))
            results = [get_dict(p, "functionResponse") for p in parts if "functionResponse" in p]
            for result in results:
                if (id := get_str(result, "id")) not in self.answered:
                    draft.answer(_output(result), id, get_str(result, "name"))
            if _text(message).startswith((*_INJECTED, _SUMMARY)):
                draft.origin.author = NAME
            if (blocks := _blocks(parts, draft)) or not results:
                draft.add_message(Role.USER, blocks)

    def read_reply(self, message: Json) -> None:
        """Calls and thoughts stand beside the content. Newer versions repeat them in it."""
        draft, parts = self.draft, gemini.read_parts(message.get("content"))
        calls = get_dicts(message, "toolCalls")
        if not any(part.get("thought") for part in parts):
            for thought in get_dicts(message, "thoughts"):
                draft.think("\n".join(get_text(thought, k) for k in ("subject", "description")))
        for part in parts:
            gemini.read_reply_part(part, draft)
        listed = not any("functionCall" in part for part in parts)
        self.answered = set()
        for call in calls:
            tool, id = get_str(call, "name"), get_str(call, "id")
            id = draft.call(tool, call.get("args"), id) if listed else id
            if (output := _result(call, draft)) is not None:
                draft.answer(output, id, tool, later=True)
                self.answered.add(id)


def _result(call: Json, draft: Draft) -> str | list[Json] | None:
    parts = gemini.read_parts(call.get("result"))
    results = [get_dict(part, "functionResponse") for part in parts if "functionResponse" in part]
    # Some versions give each call the results of its whole batch.
    own = [result for result in results if result.get("id") == call.get("id")] or results
    texts = [block for result in own[:1] for block in text_blocks(_output(result))]
    if blocks := [*texts, *_blocks(parts, draft)]:
        return convert_tool_output(blocks)
    return "" if parts else get_str(call, "resultDisplay") or None


def _output(result: Json) -> str:
    response = result.get("response")
    if isinstance(output := dig(response, "output"), str) and len(result["response"]) == 1:
        return output
    return response if isinstance(response, str) else dumps(response)


def _blocks(parts: list[Json], draft: Draft) -> list[Json]:
    others = (part for part in parts if not part.keys() & _CALL_PARTS)
    return [block for part in others for block in gemini.part_blocks(part, draft)]


def _text(message: Any) -> str:
    parts = as_list(dig(message, "content"))
    return "".join(p if isinstance(p, str) else get_str(p, "text") for p in parts).strip()


def _marks(message: Any) -> list[tuple[str, str]]:
    """What a copy shares with its original: the text, and the ids of its calls or results."""
    parts = [part for part in as_list(dig(message, "content")) if not dig(part, "thought")]
    calls = [*as_list(dig(message, "toolCalls")), *(dig(p, k) for p in parts for k in _CALL_PARTS)]
    marks = [(get_str(message, "type"), _text({"content": parts}))]
    return [mark for mark in (*marks, *(("call", get_str(c, "id")) for c in calls)) if mark[1]]


def _is_summary(message: Any) -> bool:
    text = _text(message) if dig(message, "type") == "user" else ""
    return text.startswith(("<scratchpad>", _SUMMARY)) and _SUMMARY in text
