"""A part as lines: the grain at which the sweep keeps text."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from ctxgc.engine.prose import SCAN_CHARS, prose
from ctxgc.engine.values import Kind, Part

GAP = "[…]"

# A long line is cut after a sentence or, failing that, after a comma or a word.
_LINE = re.compile(
    r"[^\n]{0,160}(?:\n+|\Z)|[^\n]{30,300}?(?:[.!?] |[。！？]|\n+|\Z)|[^\n]{80,200}, "
    r"|[^\n]{80,200} |[^\n]{1,200}"
)


def lines_of(part: Part, text: str | None = None) -> list[list[str]]:
    """The lines of the part, or of its stub. A huge text has two lists: its start and its end."""
    text = part.text if text is None else text
    return [_cut(end) for end in _ends(prose(part, text) if part.kind is Kind.TOOL_CALL else text)]


def only_lines(part: Part, lines: list[list[str]], kept: Sequence[bool]) -> str:
    """An output with a mark for each run of its lines that is not kept. The first mark names it."""
    flags, marks = iter(kept), _marks(part)
    return f"\n{GAP}\n".join(_join(each, flags, marks) for each in lines)


def _cut(text: str) -> list[str]:
    return _LINE.findall(text)[:-1] or [""]


def _ends(text: str) -> list[str]:
    """Of a huge text only the ends are read, and storage may have given no more."""
    return [text] if len(text) < 2 * SCAN_CHARS else [text[:SCAN_CHARS], text[-SCAN_CHARS:]]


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
