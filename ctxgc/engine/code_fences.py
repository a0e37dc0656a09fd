"""Cutting text at its fenced code blocks."""

import re

_FENCE = re.compile(r"^[ \t]*(`{3,}(?=[^`\n]*$)|~{3,})([^\n]*)$", re.MULTILINE)
_BLANK_LINES = re.compile(r"\s*\n")
# Each piece becomes a database row, so a message full of fences needs a limit.
MAX_PIECES = 200


def split_at_fences(text: str) -> list[str]:
    """Split so that each closed code block is one piece. None is blank, and they join exactly."""
    if "```" not in text and "~~~" not in text:
        return [text]
    cuts = [0]
    opening: re.Match[str] | None = None
    for fence in _FENCE.finditer(text):
        if opening is None:
            opening = fence
        elif fence[1].startswith(opening[1]) and not fence[2].strip():
            if text[cuts[-1] : opening.start()].strip():
                cuts.append(opening.start())
            # Tokenizers join line ends to what precedes them: cut there and the counts add up.
            blank = _BLANK_LINES.match(text, fence.end())
            cuts.append(blank.end() if blank else fence.end())
            opening = None
            if len(cuts) >= MAX_PIECES - 1:
                break
    if len(cuts) > 1 and not text[cuts[-1] :].strip():
        cuts.pop()
    return [text[start:end] for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True)]
