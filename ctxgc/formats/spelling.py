"""Stored messages as the current request spells them, where the hashes allow a difference.

Nothing is taken from the request that says more than what is stored, so edits and purges hold.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ctxgc.engine.values import Kind, Message, Part, Role, State
from ctxgc.formats.chain import without_nulls
from ctxgc.formats.dialects.chat_messages import REASONING
from ctxgc.formats.resent import ResentMessages
from ctxgc.formats.values import Json


def as_spelled(messages: Sequence[Message], resent: ResentMessages) -> tuple[Message, ...]:
    """A message that needs no change stays the same object."""
    spelled = list(messages)
    for at, ours in enumerate(messages):
        if ours.id <= len(resent) and (ours.role.instructs or ours.role is Role.ASSISTANT):
            sent = resent[ours.id - 1]
            if ours.role.instructs:
                new = _in_their_blocks(ours, sent.message)
            else:
                new = _reply(ours, sent.message, sent.raw)
            spelled[at] = ours if new == ours else new
    return tuple(spelled)


def as_placed(messages: Sequence[Message], resent: ResentMessages) -> tuple[Message, ...]:
    """System messages where the client now has them, and without those that it no longer has."""
    if not resent.order:
        return tuple(messages)
    places = {id: place for id, place in enumerate(resent.order, 1) if place is not None}
    return tuple(sorted((m for m in messages if m.id in places), key=lambda m: places[m.id]))


def _in_their_blocks(ours: Message, theirs: Message) -> Message:
    """How system text is cut decides what is cached."""
    plain = all(p.kind is Kind.TEXT and p.live for p in (*ours.parts, *theirs.parts))
    texts = [[part.text for part in message.parts] for message in (ours, theirs)]
    if not (plain and theirs.parts) or texts[0] == texts[1]:
        return ours
    if len({"".join("".join(each).split()) for each in texts}) > 1:
        return ours
    id = ours.parts[0].id
    parts = tuple(replace(part, id=id, group=id) for part in theirs.parts)
    return replace(ours, parts=parts, fields=theirs.fields)


def _reply(ours: Message, theirs: Message, raw: Json) -> Message:
    """Without the reasoning and fields that the client has dropped, and in its layout."""
    pinned = any(p.kind is Kind.THOUGHT and p.state is State.PINNED for p in ours.parts)
    parts = [p for p in ours.parts if p.kind is not Kind.THOUGHT or pinned or _has(theirs, p)]
    parts = parts or [Part(Kind.TEXT, id=ours.parts[0].id, placement=ours.parts[0].placement)]
    calls = {part.call_id: part for part in theirs.parts if part.kind is Kind.TOOL_CALL}
    texts = [part for part in theirs.parts if part.kind is Kind.TEXT]
    for at, part in enumerate(parts):
        if part.kind is Kind.TOOL_CALL and (call := calls.get(part.call_id)):
            same = part.live and part.text != call.text
            same = same and json.loads(part.text) == json.loads(call.text)
            text = call.text if same else part.text
            parts[at] = replace(part, text=text, fields=_only(part.fields, call.fields))
        elif part.kind is Kind.TEXT and part.fields:
            shared = (_only(part.fields, each.fields) for each in texts)
            parts[at] = replace(part, fields=max(shared, key=len, default={}))
    _respace(parts, "".join(part.text for part in texts))
    # Reading a message takes the reasoning out of its fields, but an echo may store it there.
    sent = {**theirs.fields, **{key: raw[key] for key in REASONING if key in raw}}
    fields = ours.fields if pinned else _only(ours.fields, sent)
    return replace(ours, parts=tuple(parts), fields=fields)


def _has(theirs: Message, thought: Part) -> bool:
    """Whether the client still sends it. Not by its text, which may have been edited."""
    return any(
        part.kind is Kind.THOUGHT
        and part.fields.get("key") == thought.fields.get("key")
        and without_nulls(part.body) == without_nulls(thought.body)
        for part in theirs.parts
    )


def _only(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Our fields, without those that they lack or give another value."""
    kept = {}
    for key, value in ours.items():
        their = theirs.get(key)
        if isinstance(value, dict) and isinstance(their, dict):
            kept[key] = _only(value, their)
        elif key in theirs and (not value or without_nulls(value) == without_nulls(their)):
            kept[key] = value
    return kept


def _respace(parts: list[Part], theirs: str) -> None:
    """The space around the text. A prefill, for one, may not end in any."""
    places = [at for at, part in enumerate(parts) if part.kind is Kind.TEXT]
    ours = "".join(parts[at].text for at in places)
    if ours == theirs or ours.strip() != theirs.strip() or not ours.strip():
        return
    before, _, after = theirs.partition(theirs.strip())
    parts[places[0]] = replace(parts[places[0]], text=before + parts[places[0]].text.lstrip())
    parts[places[-1]] = replace(parts[places[-1]], text=parts[places[-1]].text.rstrip() + after)
