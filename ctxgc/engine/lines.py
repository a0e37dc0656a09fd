"""A part as lines: the grain at which the sweep keeps text."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from ctxgc.engine.prose import SCAN_CHARS
from ctxgc.engine.tokens import well_formed
from ctxgc.engine.values import Kind, Part

GAP = "[…]"

# A long line is cut after a sentence or, failing that, after a comma or a word.
_LINE = re.compile(
    r"[^\n]{0,160}(?:\n+|\Z)|[^\n]{30,300}?(?:[.!?] |[。！？]|\n+|\Z)|[^\n]{80,200}, "
    r"|[^\n]{80,200} |[^\n]{1,200}"
)


def lines_of(part: Part, text: str | None = None) -> list[list[str]]:
    """The lines of each text in the part, or in its stub: a call has one for each argument."""
    text = part.text if text is None else text
    if part.kind is not Kind.TOOL_CALL:
        return [_cut(end) for end in _ends(text)]
    texts: list[str] = []

    def note(value: str) -> str:
        texts.extend(_ends(value))
        return value

    _with_texts(json.loads(text), note)
    return [_cut(text) for text in texts] or [[""]]


def only_lines(part: Part, lines: list[list[str]], kept: Sequence[bool]) -> str:
    """The part with a mark for each run of its lines that is not kept. The first mark names it."""
    flags, texts = iter(kept), iter(lines)
    marks = _marks(part)

    def shorten(text: str) -> str:
        return f"\n{GAP}\n".join(_join(next(texts), flags, marks) for _ in _ends(text))

    if part.kind is not Kind.TOOL_CALL:
        return shorten(part.text)
    return well_formed(json.dumps(_with_texts(json.loads(part.text), shorten), ensure_ascii=False))


def _cut(text: str) -> list[str]:
    return _LINE.findall(text)[:-1] or [""]


def _ends(text: str) -> list[str]:
    """Of a huge text only the ends are read, and storage may have given no more."""
    return [text] if len(text) < 2 * SCAN_CHARS else [text[:SCAN_CHARS], text[-SCAN_CHARS:]]


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _marks(part: Part) -> Iterator[str]:
    yield f"[… part {part.id} clipped …]"
    while True:
        yield GAP


def _join(lines: list[str], kept: Iterator[bool], marks: Iterator[str]) -> str:
    pieces = []
    for keep, run in groupby(zip(lines, kept, strict=False), key=lambda pair: pair[1]):
        text = "".join(line for line, _ in run)
        pieces.append(text if keep else next(marks) + ("\n" if text.endswith("\n") else " "))
    return "".join(pieces)
