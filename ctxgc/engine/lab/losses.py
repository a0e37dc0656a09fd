"""What a reply needed that its payload no longer held."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from ctxgc.engine.facts import shows
from ctxgc.engine.lab.reading import Place, Reading
from ctxgc.engine.lab.recording import Need
from ctxgc.engine.values import Fate, Reason


class Lost(StrEnum):
    INSTRUCTION = "instruction"
    QUESTION = "question"
    ACTION = "action"
    NAME = "name"
    PASSAGE = "passage"

    @property
    def essential(self) -> bool:
        """Needed at every turn, whether or not the reply repeats it."""
        return self not in (Lost.NAME, Lost.PASSAGE)


@dataclass(frozen=True, slots=True)
class Removal:
    """What a run did with a part."""

    fate: Fate
    reason: Reason
    run: int
    turn: int


@dataclass(frozen=True, slots=True)
class Loss:
    """It holds no text: `start` and `end` point into the part that is `quoted`."""

    kind: Lost
    turn: int
    needed_by: Place
    start: int
    end: int
    source: Place  # where it had last appeared
    count: int = 1  # a long stretch is many passages, and an essential is missing for many turns
    removal: Removal | None = None  # of the source, if one of our policies made the payload
    shown_before: bool = False  # of an essential: the payload of the turn before had it
    last_run: int = 0  # the run that took out its last mention, if the source had left earlier

    @property
    def quoted(self) -> Place:
        return self.source if self.kind.essential else self.needed_by


def losses_of(need: Need, turn: int, held: Sequence[Reading]) -> list[Loss]:
    """`held` is all that the payload lets a model read."""
    found = [*_names(need, turn, held), *_stretches(need, turn, held)]
    return sorted(found, key=lambda loss: (loss.start, loss.end))


def locate(kind: Lost, quote: str, source: str) -> tuple[int, int]:
    """Where a loss stands in its source, or nowhere: (0, 0)."""
    if kind.essential:
        return 0, len(quote)
    if kind is Lost.NAME:
        at = source.rfind(quote)
        return (at, at + len(quote)) if at >= 0 else (0, 0)
    wanted, span = Reading(quote).passages, (0, 0)
    for passage, start, end in Reading(source).located_passages():
        if passage in wanted:
            if start >= span[1] > 0:
                break
            span = (span[0] if span[1] else start, end)
    return span


def _names(need: Need, turn: int, held: Sequence[Reading]) -> Iterator[Loss]:
    missing = set(need.names)
    for reading in reversed(held):
        if not missing:
            return
        missing = missing - reading.names
    for name in missing:
        # It may still be there inside a longer one, as a file's name is in its path.
        if not any(shows(reading.text, name) for reading in held):
            start = max(0, need.reading.text.find(name))
            yield Loss(Lost.NAME, turn, need.place, start, start + len(name), need.names[name])


def _stretches(need: Need, turn: int, held: Sequence[Reading]) -> Iterator[Loss]:
    """Lost passages that overlap, and come from one part, are one loss."""
    missing = set(need.passages)
    for reading in reversed(held):
        if not missing:
            break
        if not missing.isdisjoint(reading.passages):
            missing = missing - reading.passages
    stretch = None
    for passage, start, end in need.reading.located_passages() if missing else ():
        if passage not in missing:
            continue
        missing.remove(passage)
        source = need.passages[passage]
        if stretch and start < stretch.end and source == stretch.source:
            stretch = replace(stretch, end=end, count=stretch.count + 1)
            continue
        if stretch:
            yield stretch
        stretch = Loss(Lost.PASSAGE, turn, need.place, start, end, source)
    if stretch:
        yield stretch
