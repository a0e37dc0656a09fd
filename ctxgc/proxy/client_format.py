"""Format stored messages as the current request does, in the ways that the hashes ignore.

No content is taken from the request beyond what is stored, so edits and purges stay in force.
"""

import json
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from ctxgc.engine.heap import Heap
from ctxgc.engine.layout.build import build_payload
from ctxgc.engine.layout.payload import Payload
from ctxgc.engine.order import in_client_order
from ctxgc.engine.plain_text import strings_in
from ctxgc.engine.values import Kind, Message, Part, Role, State
from ctxgc.formats.cache_markers import has_spare_marker, with_markers
from ctxgc.formats.dialects.chat_messages import REASONING_FIELDS
from ctxgc.formats.dialects.response_parts import REASONED
from ctxgc.formats.hash_chain import without_nulls
from ctxgc.formats.resent import ResentMessages
from ctxgc.formats.values import Json, ReceivedMessage
from ctxgc.sessions.payload import PayloadContext

_REFORMATTED = (Role.ASSISTANT, Role.SYSTEM, Role.DEVELOPER)


def payload_for_client(
    context: PayloadContext, resent: ResentMessages, ids: Sequence[int], body: Json
) -> Payload:
    """With its messages in the client's format, and the client's cache markers."""
    heap, payload = context.heap, context.payload
    messages = match_client_format(heap, resent, ids)
    if any(map(operator.is_not, messages, heap.messages)):
        layout = heap.client_cache.setdefault("layout", [None])
        heap = replace(heap, messages=messages, layout_cache=layout)
        payload = build_payload(heap, sending=True)
    if markers := resent.markers:
        spare = bool(heap.notes.horizon) and has_spare_marker(body, markers)
        ordered = in_client_order(heap).messages
        payload = with_markers(payload, ordered, markers, ids, mark_task=spare)
    return payload


def match_client_format(
    heap: Heap, resent: ResentMessages, ids: Sequence[int]
) -> tuple[Message, ...]:
    """Format system messages and replies as the client does. Unchanged ones aren't copied."""
    result, positions = list(heap.messages), dict(zip(ids, count()))
    earlier, matches = heap.client_cache.get("matches", {}), {}
    for index, stored in enumerate(heap.messages):
        if stored.role in _REFORMATTED and (at := positions.get(stored.id)) is not None:
            match = earlier.get(stored.id)
            if not (match and match[0] is stored and match[1] is resent.forms[at]):
                match = stored, resent.forms[at], _match(stored, resent[at])
            matches[stored.id], result[index] = match, match[2]
    heap.client_cache["matches"] = matches
    return tuple(result)


def _match(stored: Message, received: ReceivedMessage) -> Message:
    if stored.role.is_system:
        new = _match_system_blocks(stored, received.message)
    else:
        new = _match_reply(stored, received.message, received.raw)
    return stored if new == stored else new


def _match_system_blocks(stored: Message, sent: Message) -> Message:
    """Split system text into the same blocks as the client did, because that affects caching."""
    plain = all(p.kind is Kind.TEXT and p.live for p in (*stored.parts, *sent.parts))
    texts = [[part.text for part in message.parts] for message in (stored, sent)]
    if not (plain and sent.parts) or texts[0] == texts[1]:
        return stored
    if len({"".join("".join(each).split()) for each in texts}) > 1:
        return stored
    id = stored.parts[0].id
    parts = tuple(replace(part, id=id, group=id) for part in sent.parts)
    return replace(stored, parts=parts, fields=sent.fields)


def _match_reply(stored: Message, sent: Message, raw: Json) -> Message:
    """Drop the reasoning and fields that the client has dropped, and copy its whitespace."""
    pinned = any(p.kind is Kind.THOUGHT and p.state is State.PINNED for p in stored.parts)
    parts = [
        p for p in stored.parts if p.kind is not Kind.THOUGHT or pinned or _still_sent(sent, p)
    ]
    parts = parts or [Part(Kind.TEXT, id=stored.parts[0].id, placement=stored.parts[0].placement)]
    calls = {part.call_id: part for part in sent.parts if part.kind is Kind.TOOL_CALL}
    texts = [part for part in sent.parts if part.kind is Kind.TEXT]
    for index, part in enumerate(parts):
        if part.kind is Kind.TOOL_CALL and (call := calls.get(part.call_id)):
            same = part.live and part.text != call.text
            same = same and json.loads(part.text) == json.loads(call.text)
            text = call.text if same else part.text
            parts[index] = replace(part, text=text, fields=_shared_fields(part.fields, call.fields))
        elif part.kind is Kind.TEXT and part.fields:
            shared = (_shared_fields(part.fields, each.fields) for each in texts)
            parts[index] = replace(part, fields=max(shared, key=len, default={}))
        elif part.body and part.fields and "key" not in part.fields:  # a Responses item's id
            same_body = (p for p in sent.parts if without_nulls(p.body) == without_nulls(part.body))
            shared = (_shared_fields(part.fields, each.fields) for each in same_body)
            parts[index] = replace(part, fields=max(shared, key=len, default=part.fields))
    _match_whitespace(parts, "".join(part.text for part in texts))
    # Parsing moves reasoning out of the fields, but a resent reply may have been stored with it.
    client_fields = {**sent.fields, **{key: raw[key] for key in REASONING_FIELDS if key in raw}}
    client_fields[REASONED] = True  # ids still depend on reasoning that is no longer sent
    fields = stored.fields if pinned else _shared_fields(stored.fields, client_fields)
    return replace(stored, parts=tuple(parts), fields=fields)


def _still_sent(sent: Message, thought: Part) -> bool:
    """Whether the client still sends this thought. Its text may be edited, so isn't compared."""
    return any(
        part.kind is Kind.THOUGHT
        and part.fields.get("key") == thought.fields.get("key")
        and _has_body_of(part, thought)
        for part in sent.parts
    )


def _has_body_of(sent: Part, thought: Part) -> bool:
    if not thought.seal:  # each client puts Mistral's chunks together in its own way
        return not sent.seal
    if without_nulls(sent.body) == without_nulls(thought.body):
        return True
    # From a stream with recalls, the client has the reasoning of all rounds in one field.
    joined = "".join(strings_in(sent.body))
    return "key" in thought.fields and all(text in joined for text in strings_in(thought.body))


def _shared_fields(stored: Mapping[str, Any], sent: Mapping[str, Any]) -> dict[str, Any]:
    """The stored fields, without those that the client omits or gives another value."""
    kept = {}
    for key, value in stored.items():
        sent_value = sent.get(key)
        if isinstance(value, dict) and isinstance(sent_value, dict):
            kept[key] = _shared_fields(value, sent_value)
        elif key in sent and (not value or without_nulls(value) == without_nulls(sent_value)):
            kept[key] = value
    return kept


def _match_whitespace(parts: list[Part], sent: str) -> None:
    """Copy the client's leading and trailing whitespace: a prefill may not end in any."""
    indexes = [index for index, part in enumerate(parts) if part.kind is Kind.TEXT]
    stored = "".join(parts[index].text for index in indexes)
    if stored == sent or stored.strip() != sent.strip() or not stored.strip():
        return
    before, _, after = sent.partition(sent.strip())
    parts[indexes[0]] = replace(parts[indexes[0]], text=before + parts[indexes[0]].text.lstrip())
    parts[indexes[-1]] = replace(parts[indexes[-1]], text=parts[indexes[-1]].text.rstrip() + after)
