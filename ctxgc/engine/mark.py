"""Marking: how likely the agent is to want each passage again.

Each signal is a factor on a passage's weight, and is given here as its logarithm. The figures were
fitted to recorded runs, by the method in docs/benchmarks.md.
"""

import numpy as np

from ctxgc.engine.depth import remaining_depth
from ctxgc.engine.heap import Heap
from ctxgc.engine.survey import Survey
from ctxgc.engine.talk import substance
from ctxgc.engine.values import Message, Part
from ctxgc.engine.voices import Voice
from ctxgc.engine.words import PASSAGE_WORDS, Flags, Floats, Ints, distinct, numbered

# By voice: a short line, an indented one, and one of running prose.
WORK = {
    Voice.ACTION: (0.65, 1.25, 0.2),
    Voice.REMARK: (-0.3, 0.5, 0.0),
    Voice.OUTPUT: (-0.55, 0.9, -0.55),
}
PROSE_WORDS = 14
NUMBERED = 1.2  # output with line numbers is what an agent edits from
QUOTED = 0.8  # all of an output, once the agent has copied from it
QUOTES_FOR_HALF = 12
EXPIRED = -0.2
# Powers: of the tokens since, of the part's length, of how much the agent uses the line's words, of
# how much it has copied from lines of this kind, and of the times that it wrote the passage.
DISTANCE, LENGTH, FAMILIARITY, HABIT, REWRITING = -0.7, -0.25, 0.35, 0.3, 1.4

# What is said between a person and the agent stays true for far longer. A long text was pasted.
TALK = {Voice.PERSON: -0.9, Voice.REPLY: -1.6}
TALK_DISTANCE, TALK_LENGTH = -0.1, -0.6

# A power of the tokens before a line in its part: of an even text, it is the start that stays.
POSITION = -0.03

MEDIA_WORTH = 0.4  # for each token, when it is new

_VOICES = list(Voice)


class Marks:
    def __init__(self, heap: Heap, survey: Survey) -> None:
        self.survey = survey
        self._voice = np.array([_VOICES.index(voice) for voice in survey.voices], np.int64)
        # One huge output does not make all that came before it old.
        tokens = np.minimum(survey.each_part(lambda part: part.tokens), 4_000)
        self._since = np.cumsum(tokens[::-1])[::-1] - tokens
        self._own = self._from(Voice.ACTION, Voice.REMARK, Voice.REPLY)
        self._recency = np.exp(-self._since / 12_000) * self._own
        self._counts = survey.by_line(np.ones(len(survey.passage)))
        self._word = numbered(survey.words.hash)
        self._uses = distinct(self._word, survey.word_part)

        expired = EXPIRED * np.array([_expired(heap, *each) for each in survey.parts])
        distance, talk = np.log1p(self._since / 1_000), self._from(*TALK)
        said = talk[survey.part]
        logs = np.where(said, self._talk(distance, said), self._work(distance))
        self._weights = np.zeros(survey.passage_count)
        lines = np.exp(logs + expired[survey.part] + POSITION * np.log1p(survey.before() / 400))
        np.maximum.at(self._weights, survey.passage, lines[survey.words.line])
        self._weights *= self._rewriting(talk)
        media = survey.each_part(lambda part: part.body_tokens)
        self.media: Floats = media * MEDIA_WORTH * np.exp(DISTANCE * distance + expired)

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

    def _from(self, *voices: Voice) -> Flags:
        return np.isin(self._voice, [_VOICES.index(voice) for voice in voices])

    def _mean(self, words: Floats) -> Floats:
        return self.survey.by_line(words) / np.maximum(self._counts, 1)

    def _talk(self, distance: Floats, said: Flags) -> Floats:
        survey = self.survey
        base = np.array([TALK.get(voice, 0.0) for voice in _VOICES])[self._voice]
        length = np.log1p(survey.by_part(self._counts) / 100)
        rarity = -np.log(np.bincount(self._uses[0]))[self._word]
        rarity -= rarity.sum() / max(1, len(rarity))
        parts = base + TALK_DISTANCE * distance + TALK_LENGTH * length
        lines: Floats = parts[survey.part] + substance(survey, said, self._mean(rarity))
        return lines

    def _work(self, distance: Floats) -> Floats:
        survey = self.survey
        output = self._from(Voice.OUTPUT)
        listed = survey.words.numbered & output[survey.part]
        shape = np.where(survey.words.indented | listed, 1, 2 * (self._counts > PROSE_WORDS))
        kind = self._voice[survey.part] * 3 + shape
        base = np.array([WORK.get(voice, (0, 0, 0)) for voice in _VOICES]).ravel()
        writer = self._last_writers()[survey.passage]
        copied = writer > survey.word_part
        quotes = survey.by_part(survey.by_line(copied * self._recency[writer])) * output
        quoted = quotes / (quotes + QUOTES_FOR_HALF)
        # As far as an output has been copied from, it is as recent as the last copy.
        renewed = distance.copy()
        np.minimum.at(renewed, survey.word_part[copied], distance[writer[copied]])
        distance = distance + quoted * (renewed - distance)
        words = survey.by_part(self._counts)
        parts = DISTANCE * distance + LENGTH * np.log((words + 30) / 130) + QUOTED * quoted
        parts += np.log((words + 1) / (words + PASSAGE_WORDS))  # a few words make no passage
        lines: Floats = base[kind] + NUMBERED * listed + FAMILIARITY * self._familiarity()
        return parts[survey.part] + lines + HABIT * self._habits(kind, copied, len(base))[kind]

    def _last_writers(self) -> Ints:
        """For each passage, the place of the newest part in which the agent wrote it, or -1."""
        survey = self.survey
        writers, own = np.full(survey.passage_count, -1), self._own[survey.word_part]
        writers[survey.passage[own]] = survey.word_part[own]
        return writers

    def _familiarity(self) -> Floats:
        words, places = self._uses
        share = np.bincount(words, self._recency[places]) / max(self._recency.sum(), 1e-9)
        return self._mean(np.log((share + 0.003) / 0.05)[self._word])

    def _habits(self, kind: Ints, copied: Flags, kinds: int) -> Floats:
        """Agents differ in what they copy from. With little to go on, it is one word in twenty."""
        survey = self.survey
        chances = self._counts * -np.expm1(-self._since / 3_000)[survey.part]
        hits = np.bincount(kind, survey.by_line(copied), kinds)
        return np.log((20 * hits + 400) / (np.bincount(kind, chances, kinds) + 400))

    def _rewriting(self, talk: Flags) -> Floats:
        """Saying a thing again in a chat does not make it more important."""
        survey = self.survey
        own = (self._own & ~talk)[survey.word_part]
        passages, _ = distinct(survey.passage[own], survey.word_part[own])
        times = np.minimum(np.bincount(passages, minlength=survey.passage_count), 9)
        times = np.maximum(times, survey.passages_in(talk[survey.part]))
        factors: Floats = ((1 + times) / 2) ** REWRITING
        return factors


def _expired(heap: Heap, message: Message, part: Part) -> bool:
    left = remaining_depth(part, message, heap.cursor.turn, heap.policy)
    return left is not None and left <= 0
