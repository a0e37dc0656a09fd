"""A part's content as plain text, for reading rather than sending."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ctxgc.engine.tokens import replace_surrogates
from ctxgc.engine.values import Kind, Part

# The collector reads this much from each end of a part, so one huge part can't slow every run.
SCAN_CHARS = 100_000

_BREAK = re.compile(r"[.!?] |[\n。！？]")


def limit_for_scan(text: str) -> str:
    """The text or, if it is huge, its first and last SCAN_CHARS characters."""
    if len(text) <= 2 * SCAN_CHARS:
        return text
    return text[:SCAN_CHARS] + text[-SCAN_CHARS:]


def part_text(part: Part, text: str | None = None) -> str:
    """The part's text, or `text` in its place, with a call's arguments unescaped."""
    text = part.text if text is None else text
    if part.kind is Kind.TOOL_CALL:
        with suppress(ValueError):
            text = replace_surrogates("\n".join(_leaves(json.loads(text))))
    return limit_for_scan(text)


def sent_part_text(part: Part) -> str:
    """What the model can read of the part now."""
    return part_text(part) if part.live else part_text(part, part.placement.stub)


def strings_in(value: object) -> Iterator[str]:
    """The strings in a JSON value, without its keys."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
    elif isinstance(value, str):
        yield value


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from (item,) if isinstance(item, str) else _leaves(item)
    elif value is not None:
        yield str(value)


def shorten(text: str, length: int) -> str:
    """One line of at most `length` characters."""
    line = " ".join(text[: length * 8].split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def shorten_middle(text: str, length: int) -> str:
    """Cut out the middle to leave about `length` characters, between sentences or words."""
    if len(text) <= length:
        return text
    head, tail = text[: length * 3 // 5], text[-(length * 2 // 5) :]
    breaks = [match.end() for match in _BREAK.finditer(head) if match.end() > len(head) // 3]
    head = head[: breaks[-1]] if breaks else head.rpartition(" ")[0] or head
    start = _BREAK.search(tail[: len(tail) * 2 // 3])
    tail = tail[start.end() :] if start else tail.partition(" ")[2] or tail
    return f"{head.rstrip()} […] {tail.lstrip()}"


def shorten_at_word(text: str, length: int) -> str:
    """Like `shorten`, but cut between words, so that no partial name is left."""
    line = shorten(text, length)
    if not line.endswith("…") or " " not in line[length // 2 :]:
        return line
    return f"{line.rpartition(' ')[0]} …"


def pluralize(count: int, noun: str) -> str:
    """As in "1 run" and "1,200 runs"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
