"""The text to rank, as NumPy arrays over its parts, their lines, and the lines' words."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.authorship import Voice
from ctxgc.engine.rank.lines import lines_of
from ctxgc.engine.rank.words import Bools, Floats, Ints, passage_ids, split_words
from ctxgc.engine.values import Fate, Kind, Part, State

# A text's last line is kept with its first if it is this short, as a closing fence or tag is.
CLOSING_TOKENS = 8


class TextFeatures:
    def __init__(self, heap: Heap, voice: Mapping[int, Voice], backlog: range) -> None:
        """Of the messages in `backlog`, only what a person wrote is read."""
        self.parts = parts = [
            (message, part)
            for message, part in heap.walk()
            if part.state is not State.PRUNED
            and (part.present or not message.role.is_system)  # a superseded copy leaves no gap
            and (message.id not in backlog or voice[part.id] is Voice.PERSON)
        ]
        self.voices = [voice[part.id] for _, part in parts]
        self.index_of = {part.id: index for index, (_, part) in enumerate(parts)}
        self.texts = [lines_of(part) for _, part in parts]
        self.lines = [line for texts in self.texts for lines in texts for line in lines]
        self.words = split_words(self.lines)
        counts = np.array([sum(map(len, texts)) for texts in self.texts], np.int64)
        self._counts, self._starts = counts, np.r_[0, np.cumsum(counts)]

        # For each line: its part's index, its tokens, and whether it opens or closes a text.
        self.part = np.repeat(np.arange(len(parts)), counts)
        tokens = self.per_part(lambda part: part.tokens - part.body_tokens)
        self.tokens = self.words.size * (tokens / self.by_part(self.words.size))[self.part]
        lengths = np.array([len(lines) for texts in self.texts for lines in texts], np.int64)
        last = np.cumsum(lengths) - 1
        self.edge = np.zeros(len(self.lines), np.bool_)
        self.edge[last + 1 - lengths] = True
        self.edge[last[self.words.size[last] < CLOSING_TOKENS]] = True
        # Providers differ in whether they show a model its earlier reasoning.
        self.readable = self.per_part(lambda part: part.kind is not Kind.THOUGHT)[self.part] > 0

        # For each word: its part's index, and the number of the passage around it.
        self.word_part = self.part[self.words.line]
        self.passage = passage_ids(self.words.hash, self.word_part)
        self.passage_count = int(self.passage.max(initial=-1)) + 1

    def per_part(self, value: Callable[[Part], float]) -> Floats:
        return np.array([value(part) for _, part in self.parts], np.float64)

    def by_part(self, lines: Floats | Bools) -> Floats:
        """Sum a value for each line into a total for each part."""
        return np.add.reduceat(lines, self._starts[:-1], dtype=np.float64)

    def any_by_part(self, lines: Bools) -> Bools:
        """Whether the mask has any of each part's lines."""
        return np.logical_or.reduceat(lines, self._starts[:-1])

    def for_lines(self, parts: NDArray[Any]) -> NDArray[Any]:
        """Repeat a value for each part, for each of its lines."""
        return parts.repeat(self._counts)

    def count_words(self, words: Bools) -> Ints:
        """How many of each part's words the mask has."""
        return np.bincount(self.word_part[words], minlength=len(self.parts))

    def span(self, index: int) -> slice:
        return slice(self._starts[index], self._starts[index + 1])

    def passages_in(self, lines: Bools) -> Bools:
        """For each passage, whether the model could read it in these lines."""
        found = np.zeros(self.passage_count, np.bool_)
        found[self.passage[(lines & self.readable)[self.words.line]]] = True
        return found

    def shown(self, heap: Heap) -> Bools:
        """A mask of the lines that are in this heap's payload."""
        shown = np.zeros(len(self.lines), np.bool_)
        for id, index in self.index_of.items():
            part = heap.parts[id]
            if part.live:
                shown[self.span(index)] = True
            elif part.fate is Fate.CLIPPED:
                left = set(chain.from_iterable(lines_of(part, part.placement.stub)))
                shown[self.span(index)] = [line in left for line in self.lines[self.span(index)]]
        return shown
