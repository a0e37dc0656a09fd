"""Scoring each passage (eight words in a row) by how likely the agent is to copy it again."""

import numpy as np

from ctxgc.engine.expiry import remaining_depth
from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.authorship import Voice
from ctxgc.engine.rank.text_features import TextFeatures
from ctxgc.engine.rank.words import PASSAGE_WORDS, Bools, Floats, unique_pairs

# An agent copies its own calls more than anything else.
OWN_CALL = 2.0
# Code is copied more than prose, and a numbered listing is what an agent edits from.
INDENTED, NUMBERED = 3.0, 3.0
# Exponents for the tokens since the part, its length, and how often the agent wrote the passage.
DISTANCE, LENGTH, REWRITING = -0.6, -0.25, 1.4
EXPIRED = 0.8  # for a part that is past its max depth
# A part adds at most this to the age of earlier ones, so one huge output can't make them all old.
MAX_AGEING_TOKENS = 4_000
MEDIA_SCORE = 0.4  # the score for each token of new media


class PassageScores:
    def __init__(self, heap: Heap, features: TextFeatures) -> None:
        self.features = features
        tokens = np.minimum(features.per_part(lambda part: part.tokens), MAX_AGEING_TOKENS)
        since = np.cumsum(tokens[::-1])[::-1] - tokens
        recency = (1 + since / 1_000) ** DISTANCE
        depths = (remaining_depth(p, m, heap.cursor.turn, heap.policy) for m, p in features.parts)
        recency *= [EXPIRED if left is not None and left <= 0 else 1 for left in depths]
        output = np.array([voice is Voice.OUTPUT for voice in features.voices], np.bool_)
        words = np.bincount(features.word_part, minlength=len(features.parts))
        calls = [voice is Voice.ACTION for voice in features.voices]
        parts = np.where(calls, OWN_CALL, 1) * recency
        # Discount very short parts, and long ones, of which little is ever used.
        parts *= (words + 1) / (words + PASSAGE_WORDS) * ((words + 30) / 130) ** LENGTH
        listed = features.words.numbered & output[features.part]
        lines = parts[features.part] * np.where(features.words.indented | listed, INDENTED, 1)
        lines *= np.where(listed, NUMBERED, 1)
        self._weights = np.zeros(features.passage_count)
        np.maximum.at(self._weights, features.passage, lines[features.words.line])
        self._weights *= self._rewrite_factors()
        self.media: Floats = features.per_part(lambda p: p.body_tokens) * MEDIA_SCORE * recency

    def line_scores(self, taken: Bools, *candidates: Bools) -> Floats:
        """Score each line. Passages in `taken`, the lines already in the payload, score nothing.

        A passage counts once: for its newest copy in the last mask of `candidates` that has one.
        """
        features = self.features
        best_line = np.full(features.passage_count, len(features.lines))
        for lines in candidates:
            words = np.flatnonzero((lines & features.readable)[features.words.line])
            best_line[features.passage[words]] = features.words.line[words]
        weights = self._weights * ~features.passages_in(taken)
        return np.bincount(best_line, weights, len(features.lines) + 1)[:-1].astype(np.float64)

    def _rewrite_factors(self) -> Floats:
        """A factor for each passage, which grows with how often the agent has written it."""
        features = self.features
        by_agent = [voice in (Voice.ACTION, Voice.REMARK) for voice in features.voices]
        own = np.array(by_agent, np.bool_)[features.word_part]
        passages, _ = unique_pairs(features.passage[own], features.word_part[own])
        times = np.minimum(np.bincount(passages, minlength=features.passage_count), 9)
        factors: Floats = ((1 + times) / 2) ** REWRITING
        return factors
