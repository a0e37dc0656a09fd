"""The stretch of a passage that shows best why it was found."""

import re
from dataclasses import dataclass
from itertools import islice

from ctxgc.queries.search.terms import Fit, Query, Term

SNIPPET_CHARS = 280
LEAD_CHARS = 70


@dataclass(frozen=True, slots=True)
class Snippet:
    pieces: tuple[tuple[str, bool], ...]  # each with whether it is a match

    def __str__(self) -> str:
        return "".join(text for text, _ in self.pieces)


def snippet(query: Query, text: str) -> Snippet:
    """On one line, with an ellipsis where there is more."""
    text = text.strip()
    marks = sorted(mark for term in (query.verbatim, *query.terms) for mark in _marks(term, text))

    def shown_from(place: int) -> int:
        reach = place + SNIPPET_CHARS - LEAD_CHARS
        return len({term for start, _, term in marks if place <= start < reach})

    focus = max((start for start, _, _ in marks), key=shown_from, default=0)
    start = max(0, min(focus - LEAD_CHARS, len(text) - SNIPPET_CHARS))
    if start and (space := re.search(r"\s+", text[start : min(focus, start + 20)])):
        start += space.end()
    end = start + SNIPPET_CHARS
    if space := re.search(r"\s", text[end : end + 20]):
        end += space.start()
    pieces, place = [("…", False)] if start else [], start
    for first, last, _ in marks:
        if last > place and first < end:
            pieces += [(text[place:first], False), (text[max(first, place) : last], True)]
            place = last
    pieces.append((text[place:end] + ("…" if max(place, end) < len(text) else ""), False))
    return Snippet(tuple((re.sub(r"\s+", " ", piece), marked) for piece, marked in pieces if piece))


def _marks(term: Term, text: str) -> list[tuple[int, int, str]]:
    """Only its best kind of match: "cat" is not marked in "location" if there is a cat."""
    spots = list(islice(term.find(text), 100))
    best = max((fit for _, _, fit in spots), default=Fit.WHOLE)
    return [(start, end, term.text) for start, end, fit in spots if fit is best]
