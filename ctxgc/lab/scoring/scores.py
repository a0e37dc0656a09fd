"""Scoring the payloads that were sent for a recording's turns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field, fields, replace

from ctxgc.engine.prices import ASSUMED_PRICES, Bill, Prices
from ctxgc.engine.values import Role
from ctxgc.lab.scoring.audit import EssentialsAudit
from ctxgc.lab.scoring.losses import Loss, LossKind, losses_of
from ctxgc.lab.scoring.payload_reader import SentMessage
from ctxgc.lab.scoring.recording import RecordedTurn, Recording


@dataclass(frozen=True, slots=True)
class LossRate:
    """How many items replies needed from earlier messages, and how many their payloads lacked."""

    needed: int = 0
    lost: int = 0

    def __add__(self, other: "LossRate") -> "LossRate":
        return LossRate(self.needed + other.needed, self.lost + other.lost)

    @property
    def percent(self) -> float:
        return 100 * self.lost / max(1, self.needed)


@dataclass(frozen=True, slots=True)
class Faults:
    """How many payloads had each kind of fault."""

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
    instructions: LossRate = field(default_factory=LossRate)
    questions: LossRate = field(default_factory=LossRate)
    actions: LossRate = field(default_factory=LossRate)
    names: LossRate = field(default_factory=LossRate)
    passages: LossRate = field(default_factory=LossRate)
    faults: Faults = field(default_factory=Faults)
    bill: Bill = field(default_factory=Bill)
    summarizer_tokens: int = 0
    summarizer_dollars: float = 0.0
    # How many stored scores predate the counts of essentials, `request_lost` and `altered`.
    unmeasured: int = 0

    def __add__(self, other: "Score") -> "Score":
        sums = {f.name: getattr(self, f.name) + getattr(other, f.name) for f in fields(self)}
        return replace(Score(**sums), peak=max(self.peak, other.peak))

    @property
    def dollars(self) -> float:
        return self.bill.dollars + self.summarizer_dollars

    @property
    def demands(self) -> dict[LossKind, LossRate | None]:
        """None where it was not measured."""
        return {
            kind: None if kind.essential and self.unmeasured else getattr(self, f"{kind}s")
            for kind in LossKind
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
class TrialOutcome:
    score: Score
    sizes: tuple[int, ...] = ()  # of each turn's payload
    losses: tuple[Loss, ...] = ()


def score_payloads(
    recording: Recording,
    payloads: Iterable[Sequence[SentMessage]],
    budget: int,
    prices: Prices = ASSUMED_PRICES,
    *,
    over_budget_only: bool = False,
) -> TrialOutcome:
    """Score the payloads: one for each assistant message, converted by `recording.reader`.

    With `over_budget_only`, a turn whose whole history fits counts only for cost and validity.
    """
    previous: Sequence[SentMessage] = ()
    sizes: list[int] = []
    losses: list[Loss] = []
    counted: list[RecordedTurn] = []
    faults, bill, audit = Faults(), Bill(), EssentialsAudit(recording, budget)
    for turn, (recorded, payload) in enumerate(
        zip(recording.recorded_turns, payloads, strict=True), 1
    ):
        tokens = recording.overhead + sum(sent.tokens for sent in payload)
        unchanged = recording.overhead + _common_prefix_tokens(previous, payload) if sizes else 0
        bill += prices.request(tokens, unchanged)
        sizes.append(tokens)
        previous = payload
        faults += Faults(invalid=int(not is_valid(payload)))
        if over_budget_only and recorded.tokens <= budget:
            continue
        held = [reading for sent in payload for reading in sent.readings]
        has_newest = not recorded.newest or any(
            recorded.newest in each.text for each in reversed(held)
        )
        faults += Faults(
            task_lost=int(audit.lacks_task(recorded, held)),
            newest_lost=int(not has_newest),
            over_budget=int(tokens > budget),
            request_lost=int(audit.lacks_request(recorded, payload)),
            altered=int(any(map(recording.is_altered, payload))),
        )
        counted.append(recorded)
        audit.check(turn, recorded, payload)
        losses.extend(loss for need in recorded.needs for loss in losses_of(need, turn, held))
    losses = sorted([*audit.losses, *losses], key=lambda loss: loss.turn)
    total = count_losses(counted, audit.needed, losses)
    total = replace(total, turns=len(sizes), peak=max(sizes, default=0), faults=faults, bill=bill)
    return TrialOutcome(total, tuple(sizes), tuple(losses))


def count_losses(
    turns: Iterable[RecordedTurn], essentials: Counter[LossKind], losses: Iterable[Loss]
) -> Score:
    """A score with only the counts of needed and lost items."""
    needs = [need for recorded in turns for need in recorded.needs]
    lost: Counter[LossKind] = Counter()
    for loss in losses:
        lost[loss.kind] += loss.count
    return Score(
        instructions=LossRate(essentials[LossKind.INSTRUCTION], lost[LossKind.INSTRUCTION]),
        questions=LossRate(essentials[LossKind.QUESTION], lost[LossKind.QUESTION]),
        actions=LossRate(essentials[LossKind.ACTION], lost[LossKind.ACTION]),
        names=LossRate(sum(len(need.names) for need in needs), lost[LossKind.NAME]),
        passages=LossRate(sum(len(need.passages) for need in needs), lost[LossKind.PASSAGE]),
    )


def is_valid(payload: Sequence[SentMessage]) -> bool:
    unanswered: list[str] = []
    for sent in payload:
        if sent.role is not Role.TOOL:
            if unanswered:
                return False
            unanswered = [*sent.calls]
        elif sent.answers in unanswered:
            unanswered.remove(sent.answers)
        else:
            return False
    return not unanswered and any(sent.role is Role.USER for sent in payload)


def _common_prefix_tokens(one: Sequence[SentMessage], other: Sequence[SentMessage]) -> int:
    tokens = 0
    for mine, theirs in zip(one, other, strict=False):
        if mine is not theirs and mine != theirs:
            break
        tokens += mine.tokens
    return tokens
