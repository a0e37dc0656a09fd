"""Marking: how likely the agent is to copy each passage again."""

import numpy as np

from ctxgc.engine.depth import remaining_depth
from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.authorship import Voice
from ctxgc.engine.rank.survey import Survey
from ctxgc.engine.rank.words import PASSAGE_WORDS, Flags, Floats, distinct

# An agent copies its own calls more than anything else.
OWN_CALL = 2.0
# Code is copied more than prose, and a numbered listing is what an agent edits from.
INDENTED, NUMBERED = 3.0, 3.0
# Powers: of the tokens since, of the part's length, and of the times that the agent wrote it.
DISTANCE, LENGTH, REWRITING = -0.6, -0.25, 1.4
EXPIRED = 0.8  # for a part that is past its max depth
# One huge output does not make all that came before it old.
MAX_AGEING_TOKENS = 4_000
MEDIA_WORTH = 0.4  # for each token, when it is new


class Marks:
    def __init__(self, heap: Heap, survey: Survey) -> None:
        self.survey = survey
        tokens = np.minimum(survey.each_part(lambda part: part.tokens), MAX_AGEING_TOKENS)
        since = np.cumsum(tokens[::-1])[::-1] - tokens
        recency = (1 + since / 1_000) ** DISTANCE
        depths = (remaining_depth(p, m, heap.cursor.turn, heap.policy) for m, p in survey.parts)
        recency *= [EXPIRED if left is not None and left <= 0 else 1 for left in depths]
        output = np.array([voice is Voice.OUTPUT for voice in survey.voices], np.bool_)
        words = survey.by_part(survey.by_line(np.ones(len(survey.passage))))
        parts = np.where([voice is Voice.ACTION for voice in survey.voices], OWN_CALL, 1) * recency
        # A few words make no passage, and of a long text little is ever used.
        parts *= (words + 1) / (words + PASSAGE_WORDS) * ((words + 30) / 130) ** LENGTH
        listed = survey.words.numbered & output[survey.part]
        lines = parts[survey.part] * np.where(survey.words.indented | listed, INDENTED, 1)
        lines *= np.where(listed, NUMBERED, 1)
        self._weights = np.zeros(survey.passage_count)
        np.maximum.at(self._weights, survey.passage, lines[survey.words.line])
        self._weights *= self._rewriting()
        self.media: Floats = survey.each_part(lambda p: p.body_tokens) * MEDIA_WORTH * recency

    def worth(self, taken: Flags, *holders: Flags) -> Floats:
        """Each line's worth, given the lines that are in the payload already.

        A passage counts once: in its newest copy among the last of `holders` that has one.
        """
        survey = self.survey
        holder = np.full(survey.passage_count, len(survey.lines))
        for lines in holders:
            words = (lines & survey.readable)[survey.words.line]
            holder[survey.passage[words]] = survey.words.line[words]
        weights = self._weights * ~survey.passages_in(taken)
        return np.bincount(holder, weights, len(survey.lines) + 1)[:-1].astype(np.float64)

    def _rewriting(self) -> Floats:
        """What the agent has written again and again in its work, it will write once more."""
        survey = self.survey
        works = [voice in (Voice.ACTION, Voice.REMARK) for voice in survey.voices]
        own = np.array(works, np.bool_)[survey.word_part]
        passages, _ = distinct(survey.passage[own], survey.word_part[own])
        times = np.minimum(np.bincount(passages, minlength=survey.passage_count), 9)
        factors: Floats = ((1 + times) / 2) ** REWRITING
        return factors
