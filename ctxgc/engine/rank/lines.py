"""Splitting a part into lines, the smallest unit that ranking keeps or drops."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, repeat

from ctxgc.engine.plain_text import SCAN_CHARS, part_text
from ctxgc.engine.values import Kind, Part

GAP_MARKER = "[…]"

# A long line is cut after a sentence or, failing that, after a comma or a word.
_LINE = re.compile(
    r"[^\n]{0,160}+(?:\n+|\Z)|[^\n]{30,300}?(?:[.!?] |[。！？]|\n+|\Z)|[^\n]{80,200}, "
    r"|[^\n]{80,200} |[^\n]{1,200}"
)


def lines_of(part: Part, text: str | None = None) -> list[list[str]]:
    """The lines of the part, or of its stub. A huge text has two lists: its start and its end."""
    text = part.text if text is None else text
    ends = _ends(part_text(part, text) if part.kind is Kind.TOOL_CALL else text)
    return [_LINE.findall(end)[:-1] or [""] for end in ends]


def join_kept_lines(part: Part, lines: list[list[str]], kept: Sequence[bool]) -> str:
    """The kept lines, with a marker for each gap. The first marker gives the part's id."""
    flags, markers = iter(kept), chain([f"[… part {part.id} clipped …]"], repeat(GAP_MARKER))
    return f"\n{GAP_MARKER}\n".join(_join(each, flags, markers) for each in lines)


def _ends(text: str) -> list[str]:
    """The text, or the two ends of a huge one. The database may have loaded only those."""
    return [text] if len(text) < 2 * SCAN_CHARS else [text[:SCAN_CHARS], text[-SCAN_CHARS:]]


def _join(lines: list[str], kept: Iterator[bool], markers: Iterator[str]) -> str:
    pieces = []
    for keep, run in groupby(zip(lines, kept, strict=False), key=lambda pair: pair[1]):
        text = "".join(line for line, _ in run)
        pieces.append(text if keep else next(markers) + ("\n" if text.endswith("\n") else " "))
    return "".join(pieces)
