"""A message without a string, or without some of its parts."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ctxgc.engine.values import Kind, Message, Part, Seal
from ctxgc.formats.blocks import result_text, text_of
from ctxgc.formats.dialects.chat_messages import REASONING
from ctxgc.formats.purge.finder import Finder
from ctxgc.formats.purge.originals import blocks_of, without_blocks, without_signed
from ctxgc.formats.purge.scrubbing import (
    MARK,
    holds,
    is_media,
    scrub,
    scrub_name,
    scrub_text,
    scrub_together,
)
from ctxgc.formats.values import Json


@dataclass(frozen=True, slots=True)
class Held:
    """All that is stored of a message. Its parts are named by their places in it."""

    message: Message
    raw: Json
    source: Any = None
    reply: Any = None
    revisions: Mapping[int, tuple[str, ...]] = field(default_factory=dict)  # oldest first

    def original(self, place: int) -> str:
        return self.revisions.get(place, (self.message.parts[place].text,))[0]

    def contents(self) -> list[Any]:
        parts = self.message.parts
        return [
            [part.text for part in parts if part.kind is Kind.TEXT],
            *([part.text, part.fields, part.body] for part in parts if part.kind is not Kind.TEXT),
            *(self.raw, self.source, self.reply, self.message.author, *self.revisions.values()),
        ]


def scrubbed(held: Held, finder: Finder, *, newest: bool) -> Held:
    """`newest` says that no assistant message follows it."""
    message = held.message
    parts = [_scrubbed_part(part, finder) for part in message.parts]
    revisions = {
        place: [scrub_text(text, finder) for text in texts]
        for place, texts in held.revisions.items()
    }
    written = [place for place, part in enumerate(parts) if part.kind is Kind.TEXT]
    texts = scrub_together([message.parts[place].text for place in written], finder)
    originals = scrub_together([held.original(place) for place in written], finder)
    for place, text, original in zip(written, texts, originals, strict=True):
        parts[place] = replace(parts[place], text=text if place in revisions else original)
        if place in revisions:
            revisions[place][0] = original
    after = Held(
        replace(
            message,
            parts=tuple(parts),
            fields=scrub(dict(message.fields), finder),
            author=scrub_name(message.author, finder),
        ),
        without_reasoning_that_holds(held.raw, finder),
        scrub(held.source, finder),
        scrub(held.reply, finder),
        {place: tuple(texts) for place, texts in revisions.items()},
    )
    if after.message != message:
        after = _unsigned(after, message, newest=newest)
    return replace(after, raw=scrub(after.raw, finder))


def without_reasoning_that_holds(raw: Json, finder: Finder) -> Json:
    """Sealed or structured reasoning is of no use with a piece missing."""
    whole = [key for key, seal in REASONING.items() if seal or not isinstance(raw.get(key), str)]
    return {key: item for key, item in raw.items() if not (key in whole and holds(item, finder))}


def erased(held: Held, places: Collection[int], *, newest: bool) -> Held:
    """These parts keep their places and their calls' ids, and lose all that they said."""
    message = held.message
    parts = tuple(_erased_part(p) if at in places else p for at, p in enumerate(message.parts))
    if parts == message.parts and not any(place in held.revisions for place in places):
        return held
    revisions = {
        place: (parts[place].text,) * len(texts) if place in places else texts
        for place, texts in held.revisions.items()
    }
    after = Held(replace(message, parts=parts), held.raw, revisions=revisions)
    originals = [replace(part, text=after.original(at)) for at, part in enumerate(parts)]
    raw = without_blocks(held.raw, message.role, originals, {parts[at].block for at in places})
    return _unsigned(replace(after, raw=raw), message, newest=newest)


def unsealed(message: Message, *, newest: bool) -> Message:
    """The message with no signed reasoning, which is valid only while nothing has changed.

    The provider demands that reasoning before calls whose results the model has yet to see, so
    those calls are told as text.
    """
    parts = [_plain(part) if part.seal is Seal.SIGNED else part for part in message.parts]
    return replace(message, parts=tuple(_told(part) if newest else part for part in parts))


def is_signed(message: Message) -> bool:
    return any(part.seal is Seal.SIGNED for part in message.parts)


def uncited(held: Held) -> Held:
    """Citations quote their sources, and the provider checks that those are there."""

    def without(block: Any) -> Any:
        cites = isinstance(block, dict) and text_of(block) is not None
        return {key: item for key, item in block.items() if key != "citations"} if cites else block

    parts = tuple(replace(part, fields=without(part.fields)) for part in held.message.parts)
    if parts == held.message.parts:
        return held
    raw = {**held.raw, "content": [without(block) for block in blocks_of(held.raw)]}
    return Held(replace(held.message, parts=parts), raw, revisions=held.revisions)


def _unsigned(held: Held, before: Message, *, newest: bool) -> Held:
    """A signature holds the whole reasoning, which may say what was taken out beside it."""
    if not is_signed(before):
        return held
    raw = without_signed(held.raw)
    return Held(unsealed(held.message, newest=newest), raw, revisions=held.revisions)


def _scrubbed_part(part: Part, finder: Finder) -> Part:
    if is_media(part.body) and holds(part.body, finder):
        return _erased_part(part)
    if part.seal and holds([part.text, part.body], finder):
        part = _plain(part)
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
        return replace(part, text=json.dumps({"input" if "custom" in part.fields else "_": MARK}))
    if part.seal:
        return replace(_plain(part), text=MARK)
    fields = part.fields if part.kind in (Kind.TOOL_RESULT, Kind.THOUGHT) else {}
    text = MARK + "\n" * (part.kind is Kind.TEXT and part.text.endswith("\n"))
    return replace(part, text=text, fields=fields, body=None, body_tokens=0)


def _plain(thought: Part) -> Part:
    """It can still be read in the console, and no provider is sent it."""
    return replace(thought, seal=Seal.NONE, fields={}, body=None, body_tokens=0)


def _told(part: Part) -> Part:
    if part.kind is not Kind.TOOL_CALL:
        return part
    return replace(part, kind=Kind.TEXT, text=f"[Called {part.tool}: {part.text}]", fields={})
