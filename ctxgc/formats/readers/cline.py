"""The task histories of Cline, Roo Code and their relatives.

They look like Anthropic messages, but a provider would refuse them: they have fields of the tool's
own, and a call's result may be plain text. Each is stored in a valid form, beside its original.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ctxgc.engine.keep.authorship import HARNESS_NOTICE, TYPED_OPENING, without_harness
from ctxgc.engine.values import Dialect, Kind
from ctxgc.formats.blocks import block_text
from ctxgc.formats.dialects.chat_messages import read_timestamp
from ctxgc.formats.readers import chat
from ctxgc.formats.readers.draft import Draft, Omission
from ctxgc.formats.readers.fields import (
    as_list,
    as_object,
    dig,
    get_list,
    get_str,
    number_records,
    without_keys,
)
from ctxgc.formats.values import ORIGINAL, FileRecord, Json

NAME = "Cline or Roo Code"

_RESULT = re.compile(
    r"\[([\w.:-]+)\b.{0,20000}?\] Result:|(?:Skipping tool|Tool) \[([\w.:-]+)", re.DOTALL
)
_MARKS = ("<environment_details>", "<user_input mode=")
_BLOCK_KEYS = {
    "text": ("type", "text", "cache_control"),
    "image": ("type", "source", "data", "mediaType", "cache_control"),
    "tool_use": ("type", "id", "name", "input", "cache_control"),
    "tool_result": ("type", "tool_use_id", "content", "is_error", "cache_control"),
    "thinking": ("type", "thinking", "signature"),
    "redacted_thinking": ("type", "data"),
}


def detect(body: Json) -> bool:
    return detect_log(as_list(body.get("messages")))


def detect_log(values: Sequence[Any]) -> bool:
    """What Cline sends to an OpenAI endpoint has the same marks, and is OpenAI chat."""
    if any(
        dig(v, "role") in ("system", "developer", "tool") or dig(v, "tool_calls") for v in values
    ):
        return False
    called = False
    for value in values:
        content = dig(value, "content")
        blocks = content if isinstance(content, list) else []
        if dig(value, "role") == "user":
            texts = [block_text(block) or "" for block in blocks]
            answered = any(dig(block, "type") == "tool_result" for block in blocks)
            opening = texts[0] if texts else get_str(value, "content")
            if any(text.startswith(_MARKS) for text in texts) or (
                called and not answered and _RESULT.match(opening)
            ):
                return True
        called = any(dig(block, "type") == "tool_use" for block in blocks)
    return False


def read(body: Json) -> Draft:
    return _read(number_records(get_list(body, "messages")), without_keys(body, "messages"))


def read_log(records: Sequence[FileRecord]) -> Iterator[Draft]:
    yield _read(records, {})


def _read(records: Sequence[FileRecord], rest: Json) -> Draft:
    draft = Draft(NAME, Dialect.ANTHROPIC)
    if rest.get("system"):
        with draft.skipping_errors("system"):
            draft.add({"role": "system", "content": rest.pop("system")})
    for record in records:
        with draft.reading(record):
            _read_message(as_object(record.value), draft)
    models = (get_str(dig(r.value, "modelInfo"), "modelId", "id") for r in reversed(records))
    title = get_str(rest, "title") or draft.opening()  # every task's file has the same name
    chat.describe(draft, rest, title=title, model=next(filter(None, models), ""))
    return draft


def _read_message(message: Json, draft: Draft) -> None:
    if message.get("type") == "reasoning":
        draft.omit(Omission.BOOKKEEPING, "encrypted reasoning")
        return
    content = message.get("content")
    blocks = [block for each in as_list(content) for block in _valid_blocks(each)]
    if message.get("isSummary") or message.get("isTruncationMarker"):
        if len(draft.messages) > 1:  # otherwise it is all that the file has of the earlier history
            draft.compacted("\n\n".join(filter(None, map(block_text, blocks))))
            return
        draft.origin.author = NAME
    if message.get("role") == "user" and draft.messages:
        calls = [p for p in draft.messages[-1].message.parts if p.kind is Kind.TOOL_CALL]
        blocks = _with_results(blocks, {call.call_id: call.tool for call in calls})
    same = blocks == [{"type": "text", "text": content}] or content is None
    raw = {key: message[key] for key in ("role", "content") if key in message}
    raw |= {} if same else {"content": blocks}
    draft.origin.time = draft.origin.time or read_timestamp({"time": message.get("ts")})
    draft.origin.sources = [] if raw == message else [{ORIGINAL: message}]
    draft.add(raw)


def _valid_blocks(block: Any) -> list[Any]:
    if isinstance(block, str):
        return [{"type": "text", "text": block}]
    type = get_str(block, "type")
    if type == "reasoning":
        return [{"type": "thinking", "thinking": text}] if (text := get_str(block, "text")) else []
    if type in _BLOCK_KEYS:
        return [{key: value for key, value in block.items() if key in _BLOCK_KEYS[type]}]
    return [] if type == "thoughtSignature" else [block]


def _with_results(blocks: list[Any], calls: dict[str, str]) -> list[Any]:
    """Turn text into the results of `calls`, which maps the last reply's call ids to tools."""
    results = [block for block in blocks if dig(block, "type") == "tool_result"]
    answered = [block.get("tool_use_id") for block in results]
    waiting = {id: tool for id, tool in calls.items() if id not in answered}
    if not waiting:
        return blocks
    others: list[Any] = []
    current: list[Any] | None = None  # the content of the result that is being read
    for block in blocks:
        if dig(block, "type") == "tool_result":
            continue
        text = block_text(block) or ""
        heading = _RESULT.match(text)
        # A heading may be a block of its own. The one after it is the result, whatever it holds.
        follows = current and len(current) == 1 and get_str(current[0], "text").endswith("Result:")
        if not (heading or follows) and _is_no_output(text):
            others.append(block)
            current = None
        elif waiting and (heading or not (current or others)):
            tool = heading and (heading[1] or heading[2])
            id = next((id for id in waiting if waiting[id] == tool), next(iter(waiting)))
            del waiting[id]
            current = [block]
            results.append({"type": "tool_result", "tool_use_id": id, "content": current})
        else:
            (current or others).append(block)
    return [*results, *others]


def _is_no_output(text: str) -> bool:
    harness = bool(text) and (not without_harness(text) or HARNESS_NOTICE.match(text))
    typed = TYPED_OPENING.match(text) or text.startswith(("<task>", "<user_input", "[TASK RESUM"))
    return bool(harness or typed)
