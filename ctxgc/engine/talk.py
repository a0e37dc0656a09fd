"""Telling a rule or a fact from small talk.

The cue words are English. In other languages a line is judged by its rare words and its figures.
"""

from itertools import compress

import numpy as np

from ctxgc.engine.survey import Survey
from ctxgc.engine.words import Flags, Floats, read_words

# Each is the logarithm of a factor on a line's weight. "don't" is read as "don" and "t".
CUES = {
    "never always must don only prefer remember rule important allergic avoid deadline": 1.0,
    "i my we our me mine": 1.0,
    "yesterday today tomorrow ago last next recently just since week weekend month year years"
    " monday tuesday wednesday thursday friday saturday sunday": 1.0,
    "you your": -0.4,
}
FIGURE, QUESTION, RARITY = 0.6, -0.3, 0.6

_HASHES = {cues: read_words([cues, cues.title(), cues.upper()]).hash for cues in CUES}


def substance(survey: Survey, said: Flags, rarity: Floats) -> Floats:
    """For each line that is `said`, the logarithm of a factor on its weight."""
    asks = said.copy()
    asks[said] = [line.rstrip().endswith(("?", "？")) for line in compress(survey.lines, said)]
    logs: Floats = RARITY * rarity + QUESTION * asks
    logs += FIGURE * (survey.by_line(survey.words.figure) > 0)
    words = said[survey.words.line]
    lines, hashes = survey.words.line[words], survey.words.hash[words]
    for cues, weight in CUES.items():
        logs[np.unique(lines[np.isin(hashes, _HASHES[cues])])] += weight
    return logs
