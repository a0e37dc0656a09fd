"""Chained message hashes, by which a history that is sent again is recognised."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

from ctxgc.engine.values import Kind, Message, Part
from ctxgc.formats.blocks import text_of

_CACHE_MARKERS = ("cache_control", "prompt_cache_breakpoint")


def chain(messages: Iterable[Message], previous: str = "") -> Iterator[str]:
    """A hash for each message, of its content and all before it.

    System text is outside the chain, and so are cache markers and the way content is spelled.
    """
    for message in messages:
        said = [] if message.role.instructs else [_essence(part) for part in message.parts]
        text = json.dumps([previous, message.role, said], sort_keys=True)
        previous = hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
        yield previous


def _essence(part: Part) -> list[Any]:
    text = json.loads(part.text) if part.kind is Kind.TOOL_CALL else part.text
    blocks = part.body if isinstance(part.body, list) else [part.body]
    others = [_unmarked(block) for block in blocks if block and text_of(block) is None]
    return [part.kind, part.call_id, part.tool if part.kind is Kind.TOOL_CALL else "", text, others]


def _unmarked(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    return {key: value for key, value in block.items() if key not in _CACHE_MARKERS}
