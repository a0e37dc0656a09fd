"""Best first: the query as typed, then all of its terms, then any of them.

Within each of those, a text scores by BM25, with rarity counted in what is searched, and by what
the messages around it match: an answer seldom repeats the words of its question.
"""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import islice

from ctxgc.models import Passage
from ctxgc.models.search import SHELF_BITS
from ctxgc.queries.search.index import MOST_FOUND, Found, Lookup, look_up
from ctxgc.queries.search.scope import Scope
from ctxgc.queries.search.terms import Fit, Query, Term

MOST_RESULTS = 200

CREDIT = {Fit.WHOLE: 1.0, Fit.PREFIX: 0.5, Fit.INSIDE: 0.25}
# The share that a message gets of what it lacks and another has, by how far on that other one is.
NEARBY = {-2: 0.4, -1: 0.6, 1: 0.4, 2: 0.3}
SATURATION, LENGTH_WEIGHT = 1.2, 0.2  # BM25's k1 and b
NAMED_AUTHOR, SUMMARY = 1.5, 0.8  # factors

# The line with the author's name, and a "Name:" with which the text begins.
_BYLINE = re.compile(r".*\n(?:[^\s:]{1,30}(?: [^\s:]{1,30})?:\s)?")


@dataclass(slots=True)
class _Candidate:
    """A part or a summary, as far as the index tells of it."""

    message: int  # unique across sessions, and consecutive within one
    summary: bool
    fits: dict[Term, Fit] = field(default_factory=dict)
    passages: Counter[int] = field(default_factory=Counter)  # how promising each is
    phrase: bool = False
    nearby: float = 0


def rank(query: Query, scope: Scope) -> list[tuple[int, str]]:
    """The id and text of the best passage of each of the best texts."""
    candidates, weights = _gather(query, scope)
    _credit_neighbours(candidates, weights)

    def promise(c: _Candidate) -> tuple[bool, bool, float]:
        own = sum(weights[term] * CREDIT[fit] for term, fit in c.fits.items())
        return c.phrase, len(c.fits) == len(weights), own + c.nearby

    likely = sorted(candidates, key=promise, reverse=True)[:MOST_RESULTS]
    best = {max(c.passages, key=lambda id: (c.passages[id], -id)): c for c in likely}
    texts = dict(Passage.objects.filter(id__in=best).values_list("id", "text"))
    usual = sum(map(len, texts.values())) / max(1, len(texts))

    def merit(id: int) -> tuple[int, float, int]:
        # Of equals, the earlier is the original and the later a repeat.
        return *_merit(query, weights, best[id], texts[id], usual), -id

    return [(id, texts[id]) for id in sorted(texts, key=merit, reverse=True)]


def _gather(query: Query, scope: Scope) -> tuple[list[_Candidate], dict[Term, float]]:
    candidates: dict[int, _Candidate] = {}

    def note(found: list[Found], terms: tuple[Term, ...], fit: Fit) -> set[int]:
        for row in found:
            if (candidate := candidates.get(row.first)) is None:
                message = (row.id >> SHELF_BITS << SHELF_BITS) + row.message_number
                candidate = candidates[row.first] = _Candidate(message, not row.message_number)
            candidate.passages[row.id] += fit * len(terms)
            for term in terms:
                candidate.fits[term] = max(fit, candidate.fits.get(term, fit))
        return {row.first for row in found}

    weights, cut_short = {}, False
    for term in query.terms:
        found = look_up(_whole(term), scope) if term.words else []
        texts = note(found, (term,), Fit.WHOLE)
        unfinished = term is query.terms[-1] and (len(term.text) > 2 or len(query.terms) == 1)
        if len(found) < MOST_FOUND and (term.literal or unfinished or not found):
            found = look_up(Lookup(literals=(term.text,)), scope)
            partly = note(found, (term,), Fit.INSIDE)
            texts = texts or partly
        count = len(texts)
        if len(found) >= MOST_FOUND:
            cut_short = True
        if count >= MOST_FOUND // 2 and len(found) >= MOST_FOUND:
            count = max(count, scope.size // 20)  # all that is known is that it is common
        weights[term] = math.log(1 + (max(scope.size - count, 0) + 0.5) / (count + 0.5))
    if cut_short and len(query.terms) > 1:
        note(look_up(_whole(*query.terms), scope), query.terms, Fit.WHOLE)
    if " " in query.verbatim.words and query.verbatim.text != query.terms[0].text:
        phrase = Lookup((query.verbatim.words,), _whole(*query.terms).literals)
        for first in note(look_up(phrase, scope), query.terms, Fit.WHOLE):
            candidates[first].phrase = True
    return list(candidates.values()), weights


def _whole(*terms: Term) -> Lookup:
    phrases = tuple(term.words for term in terms if term.words)
    return Lookup(phrases, tuple(term.text for term in terms if term.literal))


def _credit_neighbours(candidates: list[_Candidate], weights: dict[Term, float]) -> None:
    parts = [candidate for candidate in candidates if not candidate.summary]
    for term, weight in weights.items():
        shares: defaultdict[int, float] = defaultdict(float)
        for message in {part.message for part in parts if part.fits.get(term) is Fit.WHOLE}:
            for distance, share in NEARBY.items():
                shares[message - distance] = max(share, shares[message - distance])
        for part in parts:
            if part.message in shares and term not in part.fits:
                part.nearby += weight * shares[part.message]


def _merit(
    query: Query, weights: dict[Term, float], candidate: _Candidate, text: str, usual: float
) -> tuple[int, float]:
    byline = match.end() if (match := _BYLINE.match(text)) else 0
    damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * len(text) / usual)
    score, factor, fits = candidate.nearby, SUMMARY if candidate.summary else 1.0, []
    for term, weight in weights.items():
        spots = list(islice(term.find(text), 20))
        # The index may know of a match in another passage, or stem a word in another way.
        known = candidate.fits.get(term, 0)
        fit = max((fit for _, _, fit in spots), default=known)
        fit = Fit.WHOLE if known is Fit.WHOLE and not term.literal else fit
        fits.append(fit)
        if fit:
            count = max(1, sum(spot[2] is fit for spot in spots))
            score += weight * CREDIT[Fit(fit)] * count * (SATURATION + 1) / (count + damping)
        if len(weights) > 1 and any(end <= byline and f is Fit.WHOLE for _, end, f in spots):
            factor = NAMED_AUTHOR
    tier = int(min(fits))
    if tier == Fit.WHOLE:
        verbatim = any(fit is Fit.WHOLE for _, _, fit in query.verbatim.find(text))
        tier += 2 if verbatim else candidate.phrase
    return tier, score * factor
