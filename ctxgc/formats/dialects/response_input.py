"""A Responses request's input, and what it refers to by id."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from ctxgc.errors import BadInput
from ctxgc.formats.dialects.interface import PURGED, References
from ctxgc.formats.dialects.response_items import INSTRUCTIONS, is_client_call, type_of, ungroup
from ctxgc.formats.jsontext import json_type_name
from ctxgc.formats.request_fields import TOOLS_ITEM
from ctxgc.formats.values import Json


def tool_items(items: list[Any]) -> list[Json]:
    """Codex declares its tools in an item that opens the input. It is no part of the history."""
    return list(takewhile(lambda item: type_of(item) == TOOLS_ITEM, items))


def referenced_id(item: Any) -> str:
    refers = isinstance(item, dict) and type_of(item) in ("", "item_reference")
    return str(item.get("id") or "") if refers else ""


def input_items(body: Json) -> list[Any]:
    items = body.get("input")
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    if not isinstance(items, list):
        raise BadInput(f'"input" must be text or a list, not {json_type_name(items)}')
    return items


def references(body: Json) -> References:
    ids = [id for item in input_items(body) if (id := referenced_id(item))]
    previous = str(body.get("previous_response_id") or "")
    return References(body.get("store") is not False, previous, ids)


def with_history(body: Json, earlier: Sequence[Json], tools: Sequence[Json]) -> Json:
    """Instructions are not carried over from an earlier response."""
    carried = (m for m in earlier if m.get("type") != INSTRUCTIONS)
    held = list(ungroup({k: v for k, v in m.items() if k != PURGED} for m in carried))
    by_id = {str(item["id"]): item for item in held if item.get("id")}
    items = [by_id.get(referenced_id(item), item) for item in input_items(body)]
    if body.get("previous_response_id"):
        items = [*tool_items(list(tools)), *held, *items]
    if any(PURGED in message for message in earlier):
        items = _as_purged(items, list(ungroup(m for m in earlier if m[PURGED])))
    return {**{k: v for k, v in body.items() if k != "previous_response_id"}, "input": items}


def _as_purged(items: list[Json], purged: list[Json]) -> list[Json]:
    """The provider has the `purged` items as they were before, so none may go with its id.

    A reference that is left over may be to an item that the purge has removed.
    """
    calls = {str(call.get("call_id")): call for call in purged if is_client_call(call)}
    kept = []
    for item in (item for item in items if not referenced_id(item)):
        item = calls.get(str(item.get("call_id")), item) if is_client_call(item) else item
        if item not in purged:
            kept.append(item)
        elif type_of(item) != "reasoning":
            kept.append({key: value for key, value in item.items() if key != "id"})
    return kept
