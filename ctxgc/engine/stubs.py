"""Stubs: the text that is sent instead of a clipped or masked part."""

import json

from ctxgc.engine.prose import scanned
from ctxgc.engine.tokens import Meter, well_formed
from ctxgc.engine.values import Fate, Kind, Part, Placement, Reason

SMALLEST_CLIP = 80
_MARKER_TOKENS = 30


def collect(reason: Reason) -> Placement:
    return Placement(Fate.COLLECTED, reason)


def mask(part: Part, meter: Meter, reason: Reason) -> Placement:
    """A stub with the part's id and hint. A part that can't have a stub is collected instead."""
    if not part.divisible:
        return collect(reason)
    if reason is Reason.PRUNED:
        stub = f"[part {part.id} pruned]"
    else:
        stub = f"[part {part.id} masked: {part.hint}]"
    if part.kind is Kind.TOOL_CALL:
        stub = json.dumps({"_masked": well_formed(stub)}, ensure_ascii=False)
    return Placement(Fate.MASKED, reason, stub, meter.count_as(part, stub))


def without_reasoning(reason: Reason) -> Placement:
    """Send a thought as an empty field, which some providers require beside a call."""
    return Placement(Fate.MASKED, reason)


def clip(part: Part, meter: Meter, reason: Reason, tokens: int) -> Placement:
    """Keep the part's head and tail, in about `tokens`. Masks it if it can't be clipped."""
    if not part.divisible or part.kind in (Kind.BLOB, Kind.TOOL_CALL) or tokens < SMALLEST_CLIP:
        return mask(part, meter, reason)
    stub = _clip_text(part, scanned(part.text), meter, tokens)
    size = meter.count_as(part, stub)
    if size > tokens or size >= part.tokens:
        return mask(part, meter, reason)
    return Placement(Fate.CLIPPED, reason, stub, size)


def _clip_text(part: Part, text: str, meter: Meter, tokens: int) -> str:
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
