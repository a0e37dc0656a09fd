"""Scoring the payloads that were sent for a recording's turns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field, fields, replace

from ctxgc.engine.lab.audit import Audit
from ctxgc.engine.lab.losses import Loss, Lost, losses_of
from ctxgc.engine.lab.reading import Line, Reading
from ctxgc.engine.lab.recording import Moment, Recording
from ctxgc.engine.prices import ASSUMED, Bill, Prices
from ctxgc.engine.values import Role


@dataclass(frozen=True, slots=True)
class Demand:
    """Of what replies needed from earlier messages, how much their payloads lacked."""

    needed: int = 0
    lost: int = 0

    def __add__(self, other: "Demand") -> "Demand":
        return Demand(self.needed + other.needed, self.lost + other.lost)

    @property
    def percent(self) -> float:
        return 100 * self.lost / max(1, self.needed)


@dataclass(frozen=True, slots=True)
class Faults:
    """How many payloads had each."""

    invalid: int = 0  # a call without its result, the reverse, or no user message
    over_budget: int = 0
    task_lost: int = 0
    newest_lost: int = 0
    request_lost: int = 0  # the person's newest message
    altered: int = 0  # a text or a call of the model's is not as it wrote it

    def __add__(self, other: "Faults") -> "Faults":
        return Faults(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))

    @property
    def total(self) -> int:
        return sum(astuple(self))


@dataclass(frozen=True, slots=True)
class Score:
    """Scores add up across recordings: `sum(scores, Score())`."""

    turns: int = 0
    runs: int = 0
    peak: int = 0
    overflows: int = 0  # payloads that are larger than the model's window
    instructions: Demand = field(default_factory=Demand)
    questions: Demand = field(default_factory=Demand)
    actions: Demand = field(default_factory=Demand)
    names: Demand = field(default_factory=Demand)
    passages: Demand = field(default_factory=Demand)
    faults: Faults = field(default_factory=Faults)
    bill: Bill = field(default_factory=Bill)
    summarizer_tokens: int = 0
    summarizer_dollars: float = 0.0
    # Recordings whose stored score has no essentials, and no count of `request_lost` or `altered`.
    unmeasured: int = 0

    def __add__(self, other: "Score") -> "Score":
        sums = {f.name: getattr(self, f.name) + getattr(other, f.name) for f in fields(self)}
        return replace(Score(**sums), peak=max(self.peak, other.peak))

    @property
    def dollars(self) -> float:
        return self.bill.dollars + self.summarizer_dollars

    @property
    def demands(self) -> dict[Lost, Demand | None]:
        """None where it was not measured."""
        return {
            kind: None if kind.essential and self.unmeasured else getattr(self, f"{kind}s")
            for kind in Lost
        }

    @property
    def essentials_lost(self) -> float:
        """The sum of the percentages of instructions, questions and actions that were missing."""
        return sum(d.percent for kind, d in self.demands.items() if d and kind.essential)

    @property
    def retention(self) -> float:
        """The mean of the percentages of names and of passages that were there when needed."""
        return 100 - (self.names.percent + self.passages.percent) / 2


@dataclass(frozen=True, slots=True)
class Outcome:
    score: Score
    sizes: tuple[int, ...] = ()  # of each turn's payload
    losses: tuple[Loss, ...] = ()


def score(
    recording: Recording,
    payloads: Iterable[Sequence[Line]],
    budget: int,
    prices: Prices = ASSUMED,
    *,
    over_budget_only: bool = False,
) -> Outcome:
    """`payloads` has one for each assistant message, as `recording.reader` reads it.

    With `over_budget_only`, a turn whose whole history fits counts only for cost and validity.
    """
    previous: Sequence[Line] = ()
    sizes: list[int] = []
    losses: list[Loss] = []
    counted: list[Moment] = []
    faults, bill, audit = Faults(), Bill(), Audit(recording, budget)
    for turn, (moment, lines) in enumerate(zip(recording.moments, payloads, strict=True), 1):
        tokens = recording.overhead + sum(line.tokens for line in lines)
        unchanged = recording.overhead + _shared_tokens(previous, lines) if sizes else 0
        bill += prices.request(tokens, unchanged)
        sizes.append(tokens)
        previous = lines
        faults += Faults(invalid=int(not is_valid(lines)))
        if over_budget_only and moment.tokens <= budget:
            continue
        held = [reading for line in lines for reading in line.readings]
        faults += _omissions(moment, held) + Faults(
            over_budget=int(tokens > budget),
            request_lost=int(audit.lacks_request(moment, lines)),
            altered=int(any(map(recording.is_altered, lines))),
        )
        counted.append(moment)
        audit.check(turn, moment, lines)
        losses.extend(loss for need in moment.needs for loss in losses_of(need, turn, held))
    losses = sorted([*audit.losses, *losses], key=lambda loss: loss.turn)
    total = tally(counted, audit.needed, losses)
    total = replace(total, turns=len(sizes), peak=max(sizes, default=0), faults=faults, bill=bill)
    return Outcome(total, tuple(sizes), tuple(losses))


def tally(moments: Iterable[Moment], essentials: Counter[Lost], losses: Iterable[Loss]) -> Score:
    """A score with only what was needed at these moments, and what was lost."""
    needs = [need for moment in moments for need in moment.needs]
    lost: Counter[Lost] = Counter()
    for loss in losses:
        lost[loss.kind] += loss.count
    return Score(
        instructions=Demand(essentials[Lost.INSTRUCTION], lost[Lost.INSTRUCTION]),
        questions=Demand(essentials[Lost.QUESTION], lost[Lost.QUESTION]),
        actions=Demand(essentials[Lost.ACTION], lost[Lost.ACTION]),
        names=Demand(sum(len(need.names) for need in needs), lost[Lost.NAME]),
        passages=Demand(sum(len(need.passages) for need in needs), lost[Lost.PASSAGE]),
    )


def is_valid(lines: Sequence[Line]) -> bool:
    unanswered: list[str] = []
    for line in lines:
        if line.role is not Role.TOOL:
            if unanswered:
                return False
            unanswered = [*line.calls]
        elif line.answers in unanswered:
            unanswered.remove(line.answers)
        else:
            return False
    return not unanswered and any(line.role is Role.USER for line in lines)


def _shared_tokens(one: Sequence[Line], other: Sequence[Line]) -> int:
    tokens = 0
    for mine, theirs in zip(one, other, strict=False):
        if mine is not theirs and mine != theirs:
            break
        tokens += mine.tokens
    return tokens


def _omissions(moment: Moment, held: Sequence[Reading]) -> Faults:
    task = all(any(text in reading.text for reading in held) for text in moment.task)
    newest = not moment.newest or any(moment.newest in each.text for each in reversed(held))
    return Faults(task_lost=int(not task), newest_lost=int(not newest))
