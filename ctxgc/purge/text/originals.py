"""Erase blocks from a message's original JSON, and leave the rest as it was received."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from copy import deepcopy
from typing import Any

from ctxgc.engine.values import PURGED_MARK, Kind, Message, Part, Role
from ctxgc.formats.dialects.chat_messages import REASONING_FIELDS, without_signed_fields
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.dialects.response_items import MESSAGE_PREFIX, is_client_call
from ctxgc.formats.values import Json

_THINKING = ("thinking", "redacted_thinking")
# A client may refer to a Responses item by its id, so that stays.
_ITEM_KEYS = (f"{MESSAGE_PREFIX}id", f"{MESSAGE_PREFIX}type")
# The dict or list that holds a block, and the block's key or index in it.
Slot = tuple[Any, Any]


def without_blocks(raw: Json, message: Message, erased: Collection[int]) -> Json:
    """Erase the blocks numbered `erased`. `message` has all its parts, with their final texts.

    Thoughts, calls and content are each matched to `raw` by order. If a client or an earlier purge
    has dropped or merged some, the counts differ, and all blocks of that kind are rewritten.
    """
    raw, parts = deepcopy(raw), message.parts
    texts: defaultdict[Kind, dict[int, str]] = defaultdict(dict)
    for part in parts:
        by_block = texts[_slot_kind(part)]
        by_block[part.block] = by_block.get(part.block, "") + part.text
    slots = list(_slots(raw, message.role, DIALECTS[message.dialect].block_kind))
    for kind, blocks in texts.items():
        kind_slots = [slot for each, slot in slots if each is kind]
        if len(kind_slots) == len(blocks):
            for slot, (block, text) in zip(kind_slots, blocks.items(), strict=True):
                if block in erased:
                    _erase(*slot, kind, text)
        elif blocks.keys() & set(erased):
            for at, slot in enumerate(kind_slots):
                _erase(*slot, kind, PURGED_MARK if at else "".join(blocks.values()))
    calls = {part.call_id for part in parts if part.block in erased and part.tool}
    for block in content_blocks(raw):  # some frameworks give each call twice
        if _type(block) == "tool_use" and str(block.get("id") or "") in calls:
            block["input"] = {"_": PURGED_MARK}
    return _with_blocks(raw, [block for block in content_blocks(raw) if block is not None])


def without_signed_thinking(raw: Json) -> Json:
    raw = without_signed_fields(raw)
    return _with_blocks(
        raw, [block for block in content_blocks(raw) if _type(block) not in _THINKING]
    )


def content_blocks(raw: Json) -> list[Any]:
    return content if isinstance(content := raw.get("content"), list) else []


def _with_blocks(raw: Json, blocks: list[Any]) -> Json:
    return (
        raw
        if len(blocks) == len(content_blocks(raw))
        else {**raw, "content": blocks or PURGED_MARK}
    )


def _slot_kind(part: Part) -> Kind:
    if part.kind is Kind.TEXT and part.tool:  # a call that was turned into text
        return Kind.TOOL_CALL
    return part.kind if part.kind in (Kind.THOUGHT, Kind.TOOL_CALL) else Kind.TEXT


def _slots(raw: Json, role: Role, kind_of: Callable[[Any], Kind]) -> Iterator[tuple[Kind, Slot]]:
    calls: list[Slot] = []
    if role is Role.ASSISTANT:
        yield from ((Kind.THOUGHT, (raw, key)) for key in REASONING_FIELDS if raw.get(key))
        calls = [(raw["tool_calls"], at) for at in range(len(raw.get("tool_calls") or ()))]
        calls += [(raw, "function_call")] if raw.get("function_call") else []
    if role is not Role.TOOL and (blocks := content_blocks(raw)):
        for at, kind in enumerate(map(kind_of, blocks)):
            if not (calls and kind is Kind.TOOL_CALL):
                yield kind if role is Role.ASSISTANT else Kind.TEXT, (blocks, at)
    elif role is Role.TOOL or raw.get("content"):
        yield kind_of(raw["content"]) if role is Role.ASSISTANT else Kind.TEXT, (raw, "content")
    elif raw.get("refusal"):
        yield Kind.TEXT, (raw, "refusal")
    yield from ((Kind.TOOL_CALL, slot) for slot in calls)


def _erase(holder: Any, key: Any, kind: Kind, text: str) -> None:
    old: Any = holder.get(key) if isinstance(holder, dict) else holder[key]
    if kind is Kind.TOOL_CALL and is_client_call(old):
        holder[key] = _erased_item(old)
    elif kind is Kind.TOOL_CALL:
        call = next((old[k] for k in ("custom", "function") if isinstance(old.get(k), dict)), old)
        encoded = PURGED_MARK if call is old.get("custom") else json.dumps({"_": PURGED_MARK})
        for name in call.keys() & {"arguments", "args", "input"}:
            call[name] = encoded if isinstance(call[name], str) else {"_": PURGED_MARK}
    elif kind is Kind.THOUGHT:
        holder[key] = PURGED_MARK if isinstance(old, str) else None
    elif _type(old) == "tool_result":
        old["content"] = PURGED_MARK
    else:
        listed = isinstance(holder, list) and not isinstance(old, str)
        own = {k: old[k] for k in _ITEM_KEYS if k in old} if isinstance(old, dict) else {}
        holder[key] = {**own, "type": "text", "text": text} if listed else text


def _erased_item(call: Json) -> Json:
    """The Responses API's own tools have fixed arguments, so theirs become function calls."""
    if call["type"] == "custom_tool_call":
        return {**call, "input": PURGED_MARK}
    if call["type"] != "function_call":
        name = str(call["type"]).removesuffix("_call")
        call = {"type": "function_call", "call_id": call["call_id"], "name": name}
    return {**call, "arguments": json.dumps({"_": PURGED_MARK})}


def _type(block: Any) -> Any:
    return block.get("type") if isinstance(block, dict) else None
