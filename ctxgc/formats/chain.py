"""Chained message hashes, by which a history that is sent again is recognised."""

import hashlib
import json
from collections.abc import Iterable, Iterator

from ctxgc.engine.values import Kind, Message, Role
from ctxgc.formats.blocks import text_of
from ctxgc.formats.markers import unmarked


def chain(messages: Iterable[Message], previous: str = "") -> Iterator[str]:
    """A hash for each message, of its content and all before it. System text leaves it as it is."""
    return link(map(fingerprint, messages), previous)


def link(fingerprints: Iterable[str], previous: str = "") -> Iterator[str]:
    for each in fingerprints:
        yield (previous := _hash(previous + each) if each else previous)


def fingerprint(message: Message) -> str:
    """The same for a message however a client spells it when it sends it back.

    So reasoning, cache markers, unknown fields, the space around a reply and the layout of
    arguments are all left out. A system message has none.
    """
    if message.role.instructs:
        return ""
    texts, others = [], []
    for part in message.parts:
        if part.kind is Kind.TEXT:
            texts.append(part.text)
        elif part.kind is Kind.TOOL_CALL:
            others.append([part.call_id, part.tool, json.loads(part.text)])
        elif part.kind is Kind.OPAQUE:
            others.append([part.body.get(key) for key in ("type", "id", "tool_use_id")])
        elif part.kind is not Kind.THOUGHT:
            blocks = part.body if isinstance(part.body, list) else [part.body]
            media = [unmarked(block) for block in blocks if block and text_of(block) is None]
            others.append([part.call_id, part.text, media])
    text = "".join(texts).strip() if message.role is Role.ASSISTANT else "".join(texts)
    return _hash(json.dumps([message.role, text, others], sort_keys=True))


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
