"""Running an experiment. One that is cut short goes on from its last finished conversation."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from django.db import transaction

from ctxgc.engine.plain_text import shorten
from ctxgc.engine.policy import read_policy
from ctxgc.engine.values import Role
from ctxgc.errors import NotFound, Refused
from ctxgc.jobs.attempts import run_attempt, work_on_next
from ctxgc.jobs.leases import LeaseLost, if_leased
from ctxgc.lab.comparison import ReplayInput, replay_input_from_session
from ctxgc.lab.files import delete_files_with_purged_text, read_experiment_files
from ctxgc.lab.limits import MAX_CONVERSATIONS, ExperimentQuota
from ctxgc.lab.results import LOSSES_ADAPTER, SCORE_ADAPTER, checksum, comparison_of
from ctxgc.lab.scoring import trials
from ctxgc.lab.scoring.losses import LossKind
from ctxgc.lab.scoring.payload_reader import READABLE_KINDS, PartPosition
from ctxgc.lab.scoring.recording import Recording
from ctxgc.lab.scoring.scores import TrialOutcome
from ctxgc.llm.catalogue import model_prices
from ctxgc.models import Experiment, Quote, Session, Subject, Trial
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.lookups import get_session

MAX_SKIPPED = 100
REPORT_SECONDS = 1
CHARS_PER_TOKEN = 4


@dataclass(frozen=True, slots=True)
class _Input:
    number: int
    messages: int
    model: str
    load: Callable[[], ReplayInput]


def run_next_experiment() -> bool:
    """Whether another may be waiting."""
    return work_on_next(Experiment, _attempt)


def _attempt(experiment: Experiment) -> bool:
    def end(error: str) -> None:
        status = Experiment.Status.FAILED if error else Experiment.Status.DONE
        if if_leased(experiment).update(status=status, error=error) and error:
            delete_files_with_purged_text(experiment, search=False)

    return run_attempt(experiment, lambda stop: _Work(experiment, stop).run(), end)


class _Work:
    def __init__(self, experiment: Experiment, stop: threading.Event) -> None:
        self.experiment, self.leased, self.stop = experiment, if_leased(experiment), stop
        self.comparison = comparison_of(experiment)
        self.quota, self.screen = ExperimentQuota(), hooks.screen(None, experiment.project_id)
        self.skipped: list[dict[str, str]] = []
        self.done = self.step = 0.0  # shares of the whole: so far, and of one turn
        self.reported = time.monotonic()

    def run(self) -> None:
        inputs = [*self.sessions(), *self.files()]
        notes = self.comparison.notes(
            model_prices(self.comparison.prices or each.model) for each in inputs
        )
        self.save(skipped=self.skipped, notes=notes)
        if not inputs:
            raise Refused("there is no conversation with a turn to replay")
        finished = set(self.experiment.subjects.values_list("number", flat=True))
        total, passed = sum(each.messages for each in inputs), 0
        for each in inputs:
            if each.number not in finished:
                self.done = passed / total
                self.replay(each, each.messages / total)
            passed += each.messages
        delete_files_with_purged_text(self.experiment, search=True)

    def sessions(self) -> Iterator[_Input]:
        for number, id in enumerate(self.experiment.sessions, 1):
            try:
                session = get_session(id)
            except NotFound:
                self.skip(id, "the session has been deleted")
                continue
            size = session.message_count, session.history_tokens
            if self.admit(id, bool(session.last_assistant), *size):
                yield _Input(
                    number, size[0], session.model, partial(replay_input_from_session, session)
                )

    def files(self) -> Iterator[_Input]:
        found = read_experiment_files(self.experiment, self.screen, self.skip, self.tick)
        for number, history in found:
            if self.quota.full:
                self.skip(history.title, f"this and the rest are past {MAX_CONVERSATIONS}")
                return
            messages = history.messages
            turns = any(message.role is Role.ASSISTANT for message in messages)
            chars = sum(len(part.text) for message in messages for part in message.parts)
            if self.admit(history.title, turns, len(messages), chars // CHARS_PER_TOKEN):
                yield _Input(number, len(messages), history.model.name, _giving(history))

    def admit(self, where: str, has_turns: bool, messages: int, tokens: int) -> bool:
        cause = self.quota.take(messages, tokens) if has_turns else "it has no assistant message"
        if cause:
            self.skip(where, cause)
        return not cause

    def skip(self, where: str, reason: str) -> None:
        if len(self.skipped) < MAX_SKIPPED:
            where, reason = self.screen.scrub_label([where, reason])
            self.skipped.append({"where": shorten(where, 200), "reason": shorten(reason, 300)})

    def replay(self, each: _Input, share: float) -> None:
        history = each.load()
        subject = self.comparison.subject(history)
        self.step = share / (
            len(subject.recording.recorded_turns) * (len(self.comparison.contenders) - 1)
        )
        outcomes = [outcome for _, outcome in self.comparison.trials(subject, self.tick)]
        with transaction.atomic():
            self.save(attempts=1)  # which also keeps the lease from passing until the commit
            if not history.session or Session.objects.filter(id=history.session).exists():
                _store(self.experiment, each.number, history, subject, outcomes)

    def tick(self) -> None:
        self.done += self.step
        if self.stop.is_set() or time.monotonic() - self.reported > REPORT_SECONDS:
            self.save()

    def save(self, **columns: object) -> None:
        self.reported = time.monotonic()
        if self.stop.is_set() or not self.leased.update(share_done=min(1, self.done), **columns):
            raise LeaseLost


def _giving(history: ReplayInput) -> Callable[[], ReplayInput]:
    return lambda: history


def _store(
    experiment: Experiment,
    number: int,
    history: ReplayInput,
    subject: trials.TrialInput,
    outcomes: list[TrialOutcome],
) -> None:
    row = Subject.objects.create(
        experiment=experiment,
        number=number,
        session_id=history.session or None,
        title="" if history.session else history.title,
        window=subject.window,
        budget=subject.limits(read_policy(subject.overrides), None).budget,
    )
    Trial.objects.bulk_create(
        Trial(
            subject=row,
            contender=place,
            score=SCORE_ADAPTER.dump_python(outcome.score),
            sizes=outcome.sizes,
            losses=LOSSES_ADAPTER.dump_python(outcome.losses, mode="json"),
            **{f"{kind}_losses": sum(x.kind is kind for x in outcome.losses) for kind in LossKind},
        )
        for place, outcome in enumerate(outcomes)
    )
    Quote.objects.bulk_create(_quotes(row, subject.recording, outcomes), batch_size=100)


def _quotes(row: Subject, recording: Recording, outcomes: list[TrialOutcome]) -> Iterator[Quote]:
    """The parts where losses had last appeared, and the whole of the replies that needed them."""
    losses = [loss for outcome in outcomes for loss in outcome.losses]
    places = {loss.source for loss in losses}
    for reply in {loss.needed_by.message for loss in losses}:
        parts = enumerate(recording.messages[reply - 1].parts)
        places.update(
            PartPosition(reply, index) for index, part in parts if part.kind in READABLE_KINDS
        )
    for place in places:
        part, text = recording.part(place), recording.text(place)
        yield Quote(
            subject=row,
            message=place.message,
            index=place.index,
            role=recording.messages[place.message - 1].role,
            kind=part.kind,
            checksum=checksum(text),
            tool="" if row.session_id else part.tool,
            text="" if row.session_id else text,
        )
