"""A line diff of two texts, with the changed words marked."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

CONTEXT_LINES = 2
# Matching takes quadratic time, so longer lines are not compared word by word.
MAX_WORDS_COMPARED = 2_000
# Lines with less in common than this are different lines, and not one that was changed.
MIN_SIMILARITY = 0.6
Tone = Literal["same", "added", "removed", "folded"]
_WORD = re.compile(r"\w+|\W")


@dataclass(frozen=True, slots=True)
class DiffLine:
    tone: Tone
    words: tuple[tuple[str, bool], ...] = ()  # (text, whether it changed)
    count: int = 1


def diff_lines(before: str, after: str) -> list[DiffLine]:
    """Empty if they are the same."""
    old, new = before.splitlines(), after.splitlines()
    lines: list[DiffLine] = []
    reached = 0
    for hunk in SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES):
        if skipped := hunk[0][1] - reached:
            lines.append(DiffLine("folded", count=skipped))
        for tag, i, reached, j, end in hunk:
            if tag == "equal":
                lines += _unmarked_lines("same", old[i:reached])
            else:
                lines += _changed_lines(old[i:reached], new[j:end])
    if lines and reached < len(old):
        lines.append(DiffLine("folded", count=len(old) - reached))
    return lines


def _unmarked_lines(tone: Tone, texts: list[str]) -> Iterator[DiffLine]:
    return (DiffLine(tone, ((text, False),)) for text in texts)


def _changed_lines(old: list[str], new: list[str]) -> list[DiffLine]:
    removed, added = list(_unmarked_lines("removed", old)), list(_unmarked_lines("added", new))
    for at, (before, after) in enumerate(zip(old, new, strict=False)):
        a, b = _WORD.findall(before), _WORD.findall(after)
        if len(a) + len(b) > MAX_WORDS_COMPARED:
            continue
        matcher = SequenceMatcher(str.isspace, a, b, autojunk=False)
        if matcher.ratio() >= MIN_SIMILARITY:
            steps = matcher.get_opcodes()
            left = tuple(("".join(a[i:j]), op != "equal") for op, i, j, _, _ in steps if i < j)
            right = tuple(("".join(b[i:j]), op != "equal") for op, _, _, i, j in steps if i < j)
            removed[at], added[at] = DiffLine("removed", left), DiffLine("added", right)
    return removed + added
