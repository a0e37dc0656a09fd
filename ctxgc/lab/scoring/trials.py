"""A trial: running one policy or baseline on one recording, and scoring it."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import pairwise
from typing import Any

from ctxgc.engine.heap import Heap
from ctxgc.engine.layout.build import GAP_FILLER
from ctxgc.engine.limits import Limits, limits_for
from ctxgc.engine.policy import Policy, read_policy
from ctxgc.engine.prices import ASSUMED_PRICES, FREE_PRICES, Bill, Prices
from ctxgc.engine.values import Kind, Message, Part, Role
from ctxgc.lab.replay import ReplayTurn, replay
from ctxgc.lab.scoring.audit import EssentialsAudit
from ctxgc.lab.scoring.losses import Loss, Removal
from ctxgc.lab.scoring.payload_reader import SentMessage
from ctxgc.lab.scoring.recording import Recording
from ctxgc.lab.scoring.scores import TrialOutcome, count_losses, score_payloads


def score_uncollected(recording: Recording, prices: Prices = ASSUMED_PRICES) -> TrialOutcome:
    """Score sending the whole history. Nothing is lost, and the prompt cache always hits."""
    sizes = tuple(recorded.tokens for recorded in recording.recorded_turns)
    audit = EssentialsAudit(recording, math.inf)
    needed = Counter(
        kind for recorded in recording.recorded_turns for kind, _ in audit.needs(recorded)
    )
    score = replace(
        count_losses(recording.recorded_turns, needed, ()),
        turns=len(sizes),
        peak=max(sizes, default=0),
        bill=sum((prices.request(size, last) for last, size in pairwise((0, *sizes))), Bill()),
    )
    return TrialOutcome(score, sizes)


def sliding_window(recording: Recording, budget: int) -> Iterator[list[SentMessage]]:
    """System text, and as many of the newest messages as fit. A call stays with its results.

    The newest call and its results, or the newest message, stay even if they don't fit.
    """
    lines = recording.lines
    (opener,) = recording.reader.messages([Message(Role.USER, (Part(Kind.TEXT, GAP_FILLER),))])
    instructions: list[SentMessage] = []  # system messages from before the window
    start = dropped = 0
    for recorded in recording.recorded_turns:
        while True:
            # Providers want a user's message first.
            opening = [opener] if dropped and lines[start].role is not Role.USER else []
            following = start + 1
            while following < recorded.lines and lines[following].role is Role.TOOL:
                following += 1
            tokens = recorded.tokens - dropped + opener.tokens * len(opening)
            if tokens <= budget or following >= recorded.lines:
                break
            if lines[start].role.is_system:
                instructions.append(lines[start])
            else:
                dropped += sum(sent.tokens for sent in lines[start:following])
            start = following
        yield [*instructions, *opening, *lines[start : recorded.lines]]


class Method(StrEnum):
    NONE = "none"
    WINDOW = "window"
    POLICY = "policy"


@dataclass(frozen=True, slots=True)
class Contender:
    method: Method
    policy: str = ""
    budget: int | None = None  # None: each recording's own

    @property
    def name(self) -> str:
        baseline = "No collection" if self.method is Method.NONE else "Sliding window"
        return self.policy or baseline

    def __str__(self) -> str:
        return f"{self.name} at {self.budget:,}" if self.budget else self.name


@dataclass(frozen=True, slots=True)
class TrialInput:
    """A recording, with its session's prices, budget and overrides, which apply to every policy."""

    recording: Recording
    prices: Prices = ASSUMED_PRICES
    budget: int | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def limits(self, policy: Policy, budget: int | None) -> Limits:
        return limits_for(self.recording.model, policy, budget or self.budget)

    @property
    def window(self) -> int:
        return limits_for(self.recording.model, read_policy(self.overrides)).window


def contenders(policies: Iterable[str], budgets: Sequence[int]) -> list[Contender]:
    """No collection first; then, for each budget, the sliding window and the policies."""
    names = dict.fromkeys(policies)
    listed = [Contender(Method.NONE)]
    each: Sequence[int | None] = sorted(set(budgets)) or [None]
    for budget in each:
        listed.append(Contender(Method.WINDOW, budget=budget))
        listed.extend(Contender(Method.POLICY, name, budget) for name in names)
    return listed


def run_trial(
    subject: TrialInput,
    contender: Contender,
    policy: Policy,
    summarizer: Prices = FREE_PRICES,
    on_turn: Callable[[], None] = lambda: None,
) -> TrialOutcome:
    """The baselines take only their budget from `policy`. `on_turn` may raise to stop the trial."""
    recording, limits = subject.recording, subject.limits(policy, contender.budget)
    if contender.method is Method.NONE:
        outcome = score_uncollected(recording, subject.prices)
    elif contender.method is Method.WINDOW:
        payloads = _notifying(sliding_window(recording, limits.budget), on_turn)
        outcome = score_payloads(recording, payloads, limits.budget, subject.prices)
    else:
        outcome = score_policy(recording, policy, limits, subject.prices, summarizer, on_turn)
    window = subject.window
    overflows = sum(size > window for size in outcome.sizes)
    return replace(outcome, score=replace(outcome.score, overflows=overflows))


def score_policy(
    recording: Recording,
    policy: Policy,
    limits: Limits,
    prices: Prices = ASSUMED_PRICES,
    summarizer: Prices = FREE_PRICES,
    on_turn: Callable[[], None] = lambda: None,
    *,
    over_budget_only: bool = False,
) -> TrialOutcome:
    """Replays and scores, with the runs, the summarizer's cost and the cause of each loss."""
    tools, hints = recording.tool_tokens, recording.declared_read_only
    heap = Heap(policy, limits, recording.model, tool_tokens=tools, declared_read_only=hints)
    log = _ReplayLog(recording)
    payloads = _notifying(map(log.record, replay(heap, recording.history)), on_turn)
    outcome = score_payloads(
        recording, payloads, limits.budget, prices, over_budget_only=over_budget_only
    )
    total = replace(
        outcome.score,
        runs=log.runs,
        summarizer_tokens=sum(map(sum, log.calls)),
        summarizer_dollars=sum(summarizer.call(*call) for call in log.calls),
    )
    return TrialOutcome(total, outcome.sizes, tuple(map(log.explain, outcome.losses)))


def _notifying(
    payloads: Iterable[list[SentMessage]], on_turn: Callable[[], None]
) -> Iterator[list[SentMessage]]:
    for payload in payloads:
        on_turn()
        yield payload


class _ReplayLog:
    """What a replay's runs did. The turns are not kept, since each run holds a heap."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.turns = self.runs = 0
        self.calls: list[tuple[int, int]] = []
        self.last_runs: dict[int, int] = {}  # by turn
        self.removals: dict[int, list[Removal]] = {}

    def record(self, turn: ReplayTurn) -> list[SentMessage]:
        self.turns += 1
        self.calls += turn.calls
        for plan in turn.runs:
            self.runs += 1
            self.last_runs[self.turns] = self.runs
            for part in (change.after for change in plan.changes):
                removal = Removal(part.fate, part.placement.reason, self.runs, self.turns)
                self.removals.setdefault(part.id, []).append(removal)
        return self.recording.reader.entries(turn.payload.entries)

    def explain(self, loss: Loss) -> Loss:
        removals = reversed(self.removals.get(self.recording.part(loss.source).id, ()))
        removal = next((r for r in removals if r.turn <= loss.turn), None)
        outlived = loss.shown_before and removal and removal.turn < loss.turn
        last_run = self.last_runs.get(loss.turn, 0) if outlived else 0
        return replace(loss, removal=removal, last_run=last_run)
