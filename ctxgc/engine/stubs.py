"""Stubs: the text that is sent instead of a clipped or masked part."""

import json
from functools import cache

from ctxgc.engine.plain_text import limit_for_scan
from ctxgc.engine.tokens import TokenMeter, replace_surrogates
from ctxgc.engine.values import Fate, Kind, Part, Placement, Reason

MIN_CLIP_TOKENS = 80
_MARKER_TOKENS = 30


@cache
def as_collected(reason: Reason) -> Placement:
    return Placement(Fate.COLLECTED, reason)


def as_masked(part: Part, meter: TokenMeter, reason: Reason) -> Placement:
    """A stub with the part's id and hint. A part that can't have a stub is collected instead."""
    if not part.can_be_stubbed:
        return as_collected(reason)
    if reason is Reason.PRUNED:
        stub = f"[part {part.id} pruned]"
    else:
        stub = f"[part {part.id} masked: {part.hint}]"
    if part.kind is Kind.TOOL_CALL:
        stub = json.dumps({"_masked": replace_surrogates(stub)}, ensure_ascii=False)
    return Placement(Fate.MASKED, reason, stub, meter.count_as(part, stub))


def as_empty_reasoning(reason: Reason) -> Placement:
    """Send a thought as an empty field, which some providers require beside a call."""
    return Placement(Fate.MASKED, reason)


def as_clipped(part: Part, meter: TokenMeter, reason: Reason, tokens: int) -> Placement:
    """Keep the part's head and tail, in about `tokens`. Masks it if it can't be clipped."""
    if (
        not part.can_be_stubbed
        or part.kind in (Kind.BLOB, Kind.TOOL_CALL)
        or tokens < MIN_CLIP_TOKENS
    ):
        return as_masked(part, meter, reason)
    stub = _clip_text(part, limit_for_scan(part.text), meter, tokens)
    size = meter.count_as(part, stub)
    if size > tokens or size >= part.tokens:
        return as_masked(part, meter, reason)
    return Placement(Fate.CLIPPED, reason, stub, size)


def _clip_text(part: Part, text: str, meter: TokenMeter, tokens: int) -> str:
    room = tokens - int(_MARKER_TOKENS * meter.scale)
    head = meter.head(text, room * 3 // 5)
    tail = meter.tail(text[len(head) :], room * 2 // 5)
    if len(head) + len(tail) < len(text):
        # Whole lines read better, unless a line is most of what there is room for.
        if (end := head.rfind("\n")) > len(head) * 3 // 4:
            head = head[:end]
        if 0 <= (start := tail.find("\n")) < len(tail) // 4:
            tail = tail[start + 1 :]
    marker = f"[… part {part.id} clipped here; it has {part.tokens:,} tokens in all …]"
    return f"{head}\n{marker}\n{tail}"
