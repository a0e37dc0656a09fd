"""What a reply needed that its payload no longer held."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from ctxgc.engine.lost_facts import contains_name
from ctxgc.engine.values import Fate, Reason
from ctxgc.lab.scoring.payload_reader import AnalyzedText, PartPosition
from ctxgc.lab.scoring.recording import ReusedText


class LossKind(StrEnum):
    INSTRUCTION = "instruction"
    QUESTION = "question"
    ACTION = "action"
    NAME = "name"
    PASSAGE = "passage"

    @property
    def essential(self) -> bool:
        """Needed at every turn, whether or not the reply repeats it."""
        return self not in (LossKind.NAME, LossKind.PASSAGE)


@dataclass(frozen=True, slots=True)
class Removal:
    """What a run did with a part."""

    fate: Fate
    reason: Reason
    run: int
    turn: int


@dataclass(frozen=True, slots=True)
class Loss:
    """Something that a payload lacked. `start` and `end` are offsets into the `quoted` part."""

    kind: LossKind
    turn: int
    needed_by: PartPosition
    start: int
    end: int
    source: PartPosition  # where it had last appeared
    count: int = 1  # passages in the range or, for an essential, turns that lacked it
    removal: Removal | None = None  # of the source, if one of our policies made the payload
    shown_before: bool = False  # for an essential: the previous turn's payload had it
    last_run: int = 0  # the run that took out its last mention, if the source had left earlier

    @property
    def quoted(self) -> PartPosition:
        return self.source if self.kind.essential else self.needed_by


def losses_of(need: ReusedText, turn: int, held: Sequence[AnalyzedText]) -> list[Loss]:
    """The names and passages that a reply needed and its payload's texts, `held`, lack."""
    found = [*_lost_names(need, turn, held), *_lost_passages(need, turn, held)]
    return sorted(found, key=lambda loss: (loss.start, loss.end))


def locate_loss(kind: LossKind, quote: str, source: str) -> tuple[int, int]:
    """The start and end of the lost text in its source, or (0, 0) if it is not found."""
    if kind.essential:
        return 0, len(quote)
    if kind is LossKind.NAME:
        at = source.rfind(quote)
        return (at, at + len(quote)) if at >= 0 else (0, 0)
    wanted, span = AnalyzedText(quote).passages, (0, 0)
    for passage, start, end in AnalyzedText(source).located_passages():
        if passage in wanted:
            if start >= span[1] > 0:
                break
            span = (span[0] if span[1] else start, end)
    return span


def _lost_names(need: ReusedText, turn: int, held: Sequence[AnalyzedText]) -> Iterator[Loss]:
    missing = set(need.names)
    for reading in reversed(held):
        if not missing:
            return
        missing = missing - reading.names
    for name in missing:
        # It may still be there inside a longer one, as a file's name is in its path.
        if not any(contains_name(reading.text, name) for reading in held):
            start = max(0, need.reading.text.find(name))
            yield Loss(LossKind.NAME, turn, need.place, start, start + len(name), need.names[name])


def _lost_passages(need: ReusedText, turn: int, held: Sequence[AnalyzedText]) -> Iterator[Loss]:
    """Lost passages that overlap, and come from one part, are one loss."""
    missing = set(need.passages)
    for reading in reversed(held):
        if not missing:
            break
        if not missing.isdisjoint(reading.passages):
            missing = missing - reading.passages
    current = None
    for passage, start, end in need.reading.located_passages() if missing else ():
        if passage not in missing:
            continue
        missing.remove(passage)
        source = need.passages[passage]
        if current and start < current.end and source == current.source:
            current = replace(current, end=end, count=current.count + 1)
            continue
        if current:
            yield current
        current = Loss(LossKind.PASSAGE, turn, need.place, start, end, source)
    if current:
        yield current
