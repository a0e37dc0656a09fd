"""Rank matches: first the query as typed, then all of its terms, then any of them.

Within each tier a text is scored by BM25, with term rarity counted in the searched sessions.
Matches in nearby messages add to the score, since an answer seldom repeats its question's words.
"""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import islice

from ctxgc.models import SearchEntry
from ctxgc.models.search import ID_RANGE_BITS
from ctxgc.search.index import MAX_MATCHES, IndexMatch, IndexQuery, query_index
from ctxgc.search.scope import SearchScope
from ctxgc.search.terms import MatchQuality, Query, Term

MAX_RESULTS = 200

FIT_WEIGHTS = {MatchQuality.WHOLE: 1.0, MatchQuality.PREFIX: 0.5, MatchQuality.INSIDE: 0.25}
# Distance to another message -> share of a term's weight earned if only that message has the term.
NEIGHBOUR_WEIGHTS = {-2: 0.4, -1: 0.6, 1: 0.4, 2: 0.3}
SATURATION, LENGTH_WEIGHT = 1.2, 0.2  # BM25's k1 and b
AUTHOR_BOOST, SUMMARY_FACTOR = 1.5, 0.8  # score multipliers

# The line with the author's name, and a "Name:" with which the text begins.
_BYLINE = re.compile(r".*\n(?:[^\s:]{1,30}(?: [^\s:]{1,30})?:\s)?")


@dataclass(slots=True)
class _Candidate:
    """A matching part or summary, with what the index alone says about it."""

    message: int  # unique across sessions, and consecutive within one
    summary: bool
    fits: dict[Term, MatchQuality] = field(default_factory=dict)
    entries: Counter[int] = field(default_factory=Counter)  # a rough score for each entry id
    phrase: bool = False
    nearby: float = 0


def rank(query: Query, scope: SearchScope) -> list[tuple[int, str]]:
    """The (id, text) of the best search entry of each matching part or summary, best first."""
    candidates, weights = _find_candidates(query, scope)
    _score_neighbours(candidates, weights)

    def rough_score(c: _Candidate) -> tuple[bool, bool, float]:
        own = sum(weights[term] * FIT_WEIGHTS[fit] for term, fit in c.fits.items())
        return c.phrase, len(c.fits) == len(weights), own + c.nearby

    shortlist = sorted(candidates, key=rough_score, reverse=True)[:MAX_RESULTS]
    best = {max(c.entries, key=lambda id: (c.entries[id], -id)): c for c in shortlist}
    texts = dict(SearchEntry.objects.filter(id__in=best).values_list("id", "text"))
    mean_length = sum(map(len, texts.values())) / max(1, len(texts))

    def sort_key(id: int) -> tuple[int, float, int]:
        # On a tie the earlier text wins: the later one is probably a repeat.
        return *_score(query, weights, best[id], texts[id], mean_length), -id

    return [(id, texts[id]) for id in sorted(texts, key=sort_key, reverse=True)]


def _find_candidates(
    query: Query, scope: SearchScope
) -> tuple[list[_Candidate], dict[Term, float]]:
    candidates: dict[int, _Candidate] = {}
    complete: list[list[int]] = []

    def record(found: list[IndexMatch], terms: tuple[Term, ...], fit: MatchQuality) -> set[int]:
        for row in found:
            if (candidate := candidates.get(row.first)) is None:
                message = (row.id >> ID_RANGE_BITS << ID_RANGE_BITS) + row.message_number
                candidate = candidates[row.first] = _Candidate(message, not row.message_number)
            candidate.entries[row.id] += fit * len(terms)
            for term in terms:
                candidate.fits[term] = max(fit, candidate.fits.get(term, fit))
        return {row.first for row in found}

    def find_whole(
        terms: tuple[Term, ...], within: SearchScope, texts: int = 0
    ) -> list[IndexMatch]:
        found = query_index(_whole_word_query(*terms), within, texts)
        if len(found) < (texts or MAX_MATCHES):
            complete.append([row.id for row in found])
        return found

    def narrowest() -> SearchScope:
        """What has all the terms is among the matches of each lookup that was not cut short."""
        return scope.narrowed_to(min(complete, key=len)) if complete else scope

    weights, truncated = {}, False
    for term in query.terms:
        found = find_whole((term,), scope) if term.words else []
        texts = record(found, (term,), MatchQuality.WHOLE)
        unfinished = term is query.terms[-1] and (len(term.text) > 2 or len(query.terms) == 1)
        if len(found) < MAX_MATCHES and (term.literal or unfinished or not found):
            found = query_index(IndexQuery(literals=(term.text,)), scope)
            partly = record(found, (term,), MatchQuality.INSIDE)
            texts = texts or partly
        count = len(texts)
        if len(found) >= MAX_MATCHES:
            truncated = True
        if count >= MAX_MATCHES // 2 and len(found) >= MAX_MATCHES:
            count = max(count, scope.size // 20)  # the true count is unknown, but it is high
        weights[term] = math.log(1 + (max(scope.size - count, 0) + 0.5) / (count + 0.5))
    # Texts with all the terms are alike until they are read, and only the newest will be.
    if truncated and len(query.terms) > 1:
        record(find_whole(query.terms, narrowest(), MAX_RESULTS), query.terms, MatchQuality.WHOLE)
    if " " in query.verbatim.words and query.verbatim.text != query.terms[0].text:
        all_terms = _whole_word_query(*query.terms)
        phrase = IndexQuery((query.verbatim.words,), all_terms.literals)
        # A term that was cut at its greatest length may end in half a word.
        has_terms = all(f" {words} " in f" {query.verbatim.words} " for words in all_terms.phrases)
        found = query_index(phrase, narrowest() if has_terms else scope, MAX_RESULTS)
        for first in record(found, query.terms, MatchQuality.WHOLE):
            candidates[first].phrase = True
    return list(candidates.values()), weights


def _whole_word_query(*terms: Term) -> IndexQuery:
    phrases = tuple(term.words for term in terms if term.words)
    return IndexQuery(phrases, tuple(term.text for term in terms if term.literal))


def _score_neighbours(candidates: list[_Candidate], weights: dict[Term, float]) -> None:
    parts = [candidate for candidate in candidates if not candidate.summary]
    for term, weight in weights.items():
        shares: defaultdict[int, float] = defaultdict(float)
        for message in {
            part.message for part in parts if part.fits.get(term) is MatchQuality.WHOLE
        }:
            for distance, share in NEIGHBOUR_WEIGHTS.items():
                shares[message - distance] = max(share, shares[message - distance])
        for part in parts:
            if part.message in shares and term not in part.fits:
                part.nearby += weight * shares[part.message]


def _score(
    query: Query, weights: dict[Term, float], candidate: _Candidate, text: str, mean_length: float
) -> tuple[int, float]:
    byline = match.end() if (match := _BYLINE.match(text)) else 0
    damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * len(text) / mean_length)
    score, factor, fits = candidate.nearby, SUMMARY_FACTOR if candidate.summary else 1.0, []
    for term, weight in weights.items():
        matches = list(islice(term.find(text), 20))
        # The index may have matched another entry of this text, or stemmed a word differently.
        known = candidate.fits.get(term, 0)
        fit = max((fit for _, _, fit in matches), default=known)
        fit = MatchQuality.WHOLE if known is MatchQuality.WHOLE and not term.literal else fit
        fits.append(fit)
        if fit:
            count = max(1, sum(found[2] is fit for found in matches))
            score += (
                weight
                * FIT_WEIGHTS[MatchQuality(fit)]
                * count
                * (SATURATION + 1)
                / (count + damping)
            )
        if len(weights) > 1 and any(
            end <= byline and f is MatchQuality.WHOLE for _, end, f in matches
        ):
            factor = AUTHOR_BOOST
    tier = int(min(fits))
    if tier == MatchQuality.WHOLE:
        verbatim = any(fit is MatchQuality.WHOLE for _, _, fit in query.verbatim.find(text))
        tier += 2 if verbatim else candidate.phrase
    return tier, score * factor
