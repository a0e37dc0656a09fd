"""Remove a purged string, or whole parts, from a stored message."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ctxgc.engine.values import PURGED_MARK, Kind, Message, Part, Seal
from ctxgc.formats.blocks import block_text, result_text
from ctxgc.formats.dialects.chat_messages import REASONING_FIELDS
from ctxgc.formats.values import Json
from ctxgc.purge.text.finder import StringFinder
from ctxgc.purge.text.originals import content_blocks, without_blocks, without_signed_thinking
from ctxgc.purge.text.scrubbing import (
    contains_match,
    is_media,
    scrub,
    scrub_consecutive,
    scrub_name,
    scrub_text,
)


@dataclass(frozen=True, slots=True)
class StoredMessage:
    """Everything that is stored for a message. `revisions` is keyed by a part's index in it."""

    message: Message
    raw: Json
    source: Any = None
    reply: Any = None
    revisions: Mapping[int, tuple[str, ...]] = field(default_factory=dict)  # oldest first

    def original(self, index: int) -> str:
        return self.revisions.get(index, (self.message.parts[index].text,))[0]

    def contents(self) -> list[Any]:
        parts = self.message.parts
        return [
            [part.text for part in parts if part.kind is Kind.TEXT],
            *([part.text, part.fields, part.body] for part in parts if part.kind is not Kind.TEXT),
            *(self.raw, self.source, self.reply, self.message.author, *self.revisions.values()),
        ]


def scrub_message(stored: StoredMessage, finder: StringFinder, *, newest: bool) -> StoredMessage:
    """Remove the finder's strings. `newest` means that no assistant message follows this one."""
    message = stored.message
    parts = [_scrubbed_part(part, finder) for part in message.parts]
    revisions = {
        index: [scrub_text(text, finder) for text in texts]
        for index, texts in stored.revisions.items()
    }
    text_indexes = [index for index, part in enumerate(parts) if part.kind is Kind.TEXT]
    texts = scrub_consecutive([message.parts[index].text for index in text_indexes], finder)
    originals = scrub_consecutive([stored.original(index) for index in text_indexes], finder)
    for index, text, original in zip(text_indexes, texts, originals, strict=True):
        parts[index] = replace(parts[index], text=text if index in revisions else original)
        if index in revisions:
            revisions[index][0] = original
    after = StoredMessage(
        replace(
            message,
            parts=tuple(parts),
            fields=scrub(dict(message.fields), finder),
            author=scrub_name(message.author, finder),
        ),
        without_matching_reasoning(stored.raw, finder),
        scrub(stored.source, finder),
        scrub(stored.reply, finder),
        {index: tuple(texts) for index, texts in revisions.items()},
    )
    if after.message != message:
        after = _drop_signatures(after, message, newest=newest)
    return replace(after, raw=scrub(after.raw, finder))


def without_matching_reasoning(raw: Json, finder: StringFinder) -> Json:
    """Drop signed, encrypted or structured reasoning that has a match: it can't be edited."""
    opaque = (
        key for key, seal in REASONING_FIELDS.items() if seal or not isinstance(raw.get(key), str)
    )
    matching = {key for key in opaque if contains_match(raw.get(key), finder)}
    return {key: item for key, item in raw.items() if key not in matching}


def erase_parts(stored: StoredMessage, indexes: Collection[int], *, newest: bool) -> StoredMessage:
    """Erase the content of the parts at these indexes. They keep their positions and call ids."""
    message = stored.message
    parts = tuple(_erased_part(p) if at in indexes else p for at, p in enumerate(message.parts))
    if parts == message.parts and not any(index in stored.revisions for index in indexes):
        return stored
    revisions = {
        index: (parts[index].text,) * len(texts) if index in indexes else texts
        for index, texts in stored.revisions.items()
    }
    after = StoredMessage(replace(message, parts=parts), stored.raw, revisions=revisions)
    originals = tuple(replace(part, text=after.original(at)) for at, part in enumerate(parts))
    blocks = {parts[at].block for at in indexes}
    raw = without_blocks(stored.raw, replace(message, parts=originals), blocks)
    return _drop_signatures(replace(after, raw=raw), message, newest=newest)


def without_signatures(message: Message, *, newest: bool) -> Message:
    """Remove the signatures from reasoning, since any change to the message invalidates them.

    The provider requires signed reasoning before calls whose results the model hasn't seen yet, so
    the calls of the `newest` reply become text.
    """
    parts = [_plain_thought(part) if part.seal is Seal.SIGNED else part for part in message.parts]
    return replace(message, parts=tuple(_call_as_text(part) if newest else part for part in parts))


def is_signed(message: Message) -> bool:
    return any(part.seal is Seal.SIGNED for part in message.parts)


def without_citations(stored: StoredMessage) -> StoredMessage:
    """Remove citations: they quote their sources, and the provider checks that those exist."""

    def without(block: Any) -> Any:
        cites = isinstance(block, dict) and block_text(block) is not None
        return {key: item for key, item in block.items() if key != "citations"} if cites else block

    parts = tuple(replace(part, fields=without(part.fields)) for part in stored.message.parts)
    if parts == stored.message.parts:
        return stored
    raw = {**stored.raw, "content": [without(block) for block in content_blocks(stored.raw)]}
    return StoredMessage(replace(stored.message, parts=parts), raw, revisions=stored.revisions)


def _drop_signatures(stored: StoredMessage, before: Message, *, newest: bool) -> StoredMessage:
    """Drop signed reasoning from a changed message: the signature may encode the purged text."""
    if not is_signed(before):
        return stored
    raw = without_signed_thinking(stored.raw)
    return StoredMessage(
        without_signatures(stored.message, newest=newest), raw, revisions=stored.revisions
    )


def _scrubbed_part(part: Part, finder: StringFinder) -> Part:
    if is_media(part.body) and contains_match(part.body, finder):
        return _erased_part(part)
    if part.seal and contains_match([part.text, part.body], finder):
        part = _plain_thought(part)
    body, text = scrub(part.body, finder), scrub_text(part.text, finder)
    if part.kind is Kind.TOOL_RESULT and body != part.body and result_text(part.body) == part.text:
        text = result_text(body)
    return replace(
        part,
        text=text,
        body=body,
        fields=scrub(dict(part.fields), finder),
        tool=scrub_name(part.tool, finder),
        call_id=scrub_name(part.call_id, finder),
    )


def _erased_part(part: Part) -> Part:
    if part.kind is Kind.TOOL_CALL:
        custom = "custom" in part.fields or part.fields.get("type") == "custom_tool_call"
        return replace(part, text=json.dumps({"input" if custom else "_": PURGED_MARK}))
    if part.seal:
        return replace(_plain_thought(part), text=PURGED_MARK)
    fields = part.fields if part.kind in (Kind.TOOL_RESULT, Kind.THOUGHT) else {}
    text = PURGED_MARK + "\n" * (part.kind is Kind.TEXT and part.text.endswith("\n"))
    return replace(part, text=text, fields=fields, body=None, body_tokens=0)


def _plain_thought(thought: Part) -> Part:
    """Make a thought plain text, which the console shows and no provider is sent."""
    return replace(thought, seal=Seal.NONE, fields={}, body=None, body_tokens=0)


def _call_as_text(part: Part) -> Part:
    if part.kind is not Kind.TOOL_CALL:
        return part
    return replace(part, kind=Kind.TEXT, text=f"[Called {part.tool}: {part.text}]", fields={})
