"""Two texts, line by line, with the words that differ marked."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

CONTEXT_LINES = 2
# Matching takes quadratic time, so a longer stretch is compared by its lines alone.
MOST_WORDS = 2_000
# Lines with less in common than this are different lines, and not one that was changed.
ALIKE = 0.6

Tone = Literal["same", "added", "removed", "folded"]
_WORD = re.compile(r"\w+|\W")


@dataclass(frozen=True, slots=True)
class Line:
    tone: Tone
    words: tuple[tuple[str, bool], ...] = ()  # each stretch, and whether it is what differs
    count: int = 1


def compare(before: str, after: str) -> list[Line]:
    """Empty if they are the same."""
    old, new = before.splitlines(), after.splitlines()
    lines: list[Line] = []
    reached = 0
    for hunk in SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES):
        if skipped := hunk[0][1] - reached:
            lines.append(Line("folded", count=skipped))
        for tag, i, reached, j, end in hunk:
            if tag == "equal":
                lines += _plain("same", old[i:reached])
            else:
                lines += _replaced(old[i:reached], new[j:end])
    if lines and reached < len(old):
        lines.append(Line("folded", count=len(old) - reached))
    return lines


def _plain(tone: Tone, texts: list[str]) -> Iterator[Line]:
    return (Line(tone, ((text, False),)) for text in texts)


def _replaced(old: list[str], new: list[str]) -> list[Line]:
    removed, added = list(_plain("removed", old)), list(_plain("added", new))
    for at, (before, after) in enumerate(zip(old, new, strict=False)):
        a, b = _WORD.findall(before), _WORD.findall(after)
        if len(a) + len(b) > MOST_WORDS:
            continue
        matcher = SequenceMatcher(str.isspace, a, b, autojunk=False)
        if matcher.ratio() >= ALIKE:
            steps = matcher.get_opcodes()
            gone = tuple(("".join(a[i:j]), tag != "equal") for tag, i, j, _, _ in steps if i < j)
            come = tuple(("".join(b[i:j]), tag != "equal") for tag, _, _, i, j in steps if i < j)
            removed[at], added[at] = Line("removed", gone), Line("added", come)
    return removed + added
