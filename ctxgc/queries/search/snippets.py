"""Pick the piece of a search entry that best shows why it matched."""

import re
from dataclasses import dataclass
from itertools import islice

from ctxgc.queries.search.terms import MatchQuality, Query, Term

SNIPPET_CHARS = 280
LEAD_CHARS = 70


@dataclass(frozen=True, slots=True)
class SearchSnippet:
    pieces: tuple[tuple[str, bool], ...]  # (text, is a match)

    def __str__(self) -> str:
        return "".join(text for text, _ in self.pieces)


def make_snippet(query: Query, text: str) -> SearchSnippet:
    """A one-line excerpt, with an ellipsis where text was cut."""
    text = text.strip()
    marks = sorted(mark for term in (query.verbatim, *query.terms) for mark in _marks(term, text))

    def terms_visible_from(position: int) -> int:
        limit = position + SNIPPET_CHARS - LEAD_CHARS
        return len({term for start, _, term in marks if position <= start < limit})

    focus = max((start for start, _, _ in marks), key=terms_visible_from, default=0)
    start = max(0, min(focus - LEAD_CHARS, len(text) - SNIPPET_CHARS))
    if start and (space := re.search(r"\s+", text[start : min(focus, start + 20)])):
        start += space.end()
    end = start + SNIPPET_CHARS
    if space := re.search(r"\s", text[end : end + 20]):
        end += space.start()
    pieces, position = [("…", False)] if start else [], start
    for first, last, _ in marks:
        if last > position and first < end:
            pieces += [(text[position:first], False), (text[max(first, position) : last], True)]
            position = last
    pieces.append((text[position:end] + ("…" if max(position, end) < len(text) else ""), False))
    return SearchSnippet(
        tuple((re.sub(r"\s+", " ", piece), marked) for piece, marked in pieces if piece)
    )


def _marks(term: Term, text: str) -> list[tuple[int, int, str]]:
    """The term's best matches only: "cat" is not marked in "location" if "cat" occurs too."""
    matches = list(islice(term.find(text), 100))
    best = max((fit for _, _, fit in matches), default=MatchQuality.WHOLE)
    return [(start, end, term.text) for start, end, fit in matches if fit is best]
