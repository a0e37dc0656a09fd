"""Read experiments and their results."""

import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django.db.models import Count, F, QuerySet
from pydantic import TypeAdapter

from ctxgc.engine.plain_text import part_text
from ctxgc.engine.tokens import replace_surrogates
from ctxgc.errors import NotFound
from ctxgc.lab.comparison import Comparison
from ctxgc.lab.scoring.losses import Loss, LossKind
from ctxgc.lab.scoring.payload_reader import PartPosition
from ctxgc.lab.scoring.scores import Score, TrialOutcome
from ctxgc.lab.scoring.trials import Contender
from ctxgc.lab.scoring.verdict import Verdict
from ctxgc.models import Experiment, Part, Session, Subject, Trial
from ctxgc.sessions.heap import load_messages
from ctxgc.sessions.lookups import is_valid_id

SCORE_ADAPTER = TypeAdapter(Score)
LOSSES_ADAPTER = TypeAdapter(tuple[Loss, ...])
MAX_SESSIONS_OFFERED = 50


@dataclass(frozen=True, slots=True)
class QuotedPart:
    message: int
    role: str
    kind: str
    tool: str
    text: str | None  # None if the session's part has been changed since
    part: int | None = None  # its id in the session


def checksum(text: str) -> int:
    return zlib.crc32(replace_surrogates(text).encode())


def read_quotes(
    subject: Subject, places: Collection[PartPosition]
) -> dict[PartPosition, QuotedPart]:
    """Every stored quote from the messages that contain these places, in order."""
    messages = {place.message for place in places}
    stored = _session_parts(subject.session_id, messages) if subject.session_id else {}
    quoted = {}
    for row in subject.quotes.filter(message__in=messages).order_by("message", "index"):
        place = PartPosition(row.message, row.index)
        part, tool, text = stored.get(place, (None, row.tool, row.text))
        quote = text if checksum(text) == row.checksum else None
        quoted[place] = QuotedPart(row.message, row.role, row.kind, tool, quote, part)
    return quoted


def _session_parts(session_id: str, numbers: set[int]) -> dict[PartPosition, tuple[int, str, str]]:
    parts = Part.objects.filter(message__session=session_id, message__number__in=numbers)
    return {
        PartPosition(message.id, index): (part.id, part.tool, part_text(part))
        for message in load_messages(parts)
        for index, part in enumerate(message.parts)
    }


@dataclass(frozen=True, slots=True)
class SubjectResult:
    """One conversation's scores."""

    subject: Subject
    title: str
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class NumberedLoss:
    """A loss and its position, from 1, among the losses of its trial."""

    subject: Subject
    number: int
    loss: Loss


def list_experiments(among: QuerySet[Experiment]) -> QuerySet[Experiment]:
    listed = among.select_related("owner").annotate(done=Count("subjects"))
    return listed.defer("skipped", "notes").order_by("-id")


def get_experiment(id: int) -> Experiment:
    if experiment := Experiment.objects.select_related("owner").filter(id=id).first():
        return experiment
    raise NotFound("there is no such experiment, or it has been deleted")


def comparison_of(experiment: Experiment) -> Comparison:
    return Comparison(
        experiment.policies, experiment.budgets, experiment.prices, experiment.summarizer_prices
    )


def contender_at(experiment: Experiment, place: int) -> Contender:
    contenders = comparison_of(experiment).contenders
    if place >= len(contenders):
        raise NotFound("the experiment has no such policy and budget")
    return contenders[place]


def sessions_to_offer(among: QuerySet[Session], chosen: list[str]) -> list[Session]:
    """The chosen sessions, then the newest others that have an assistant turn to replay."""
    sessions = among.only("project", "title", "model", "message_count", "history_tokens")
    ids = [id for id in chosen if is_valid_id(id)]
    newest = sessions.filter(archived=False, last_assistant__gt=0).exclude(id__in=ids)
    return [*sessions.filter(id__in=ids), *newest.order_by("-updated")[:MAX_SESSIONS_OFFERED]]


def subjects_of(experiment: Experiment) -> QuerySet[Subject]:
    """The experiment's conversations, annotated with `session_title`."""
    return experiment.subjects.annotate(session_title=F("session__title")).order_by("number")


def get_subject(experiment: Experiment, number: int) -> Subject:
    if subject := subjects_of(experiment).filter(number=number).first():
        return subject
    raise NotFound("the experiment has no such conversation")


def title_of(subject: Subject) -> str:
    return subject.title or getattr(subject, "session_title", "") or str(subject.session_id)


def subject_results(experiment: Experiment) -> list[SubjectResult]:
    contenders, subjects = comparison_of(experiment).contenders, list(subjects_of(experiment))
    scores: dict[int, dict[Contender, Score]] = {subject.id: {} for subject in subjects}
    trials = Trial.objects.filter(subject__in=scores).order_by("contender")
    for subject, place, score in trials.values_list("subject", "contender", "score"):
        scores[subject][contenders[place]] = _read_score(score)
    return [SubjectResult(s, title_of(s), Verdict(scores[s.id])) for s in subjects if scores[s.id]]


def _read_score(stored: dict[str, Any]) -> Score:
    """Scores stored by the first release have no essentials, and are marked as unmeasured."""
    return replace(SCORE_ADAPTER.validate_python(stored), unmeasured=int("actions" not in stored))


def lacks_essentials(experiment: Experiment) -> bool:
    """True if any of its scores was stored before essentials were measured."""
    scores = Trial.objects.filter(subject__experiment=experiment, contender=0)
    return any(_read_score(score).unmeasured for score in scores.values_list("score", flat=True))


def overall_verdict(findings: list[SubjectResult]) -> Verdict:
    """Sum the scores over all conversations. `findings` must not be empty."""
    scores = [finding.verdict.scores for finding in findings]
    return Verdict({key: sum((each[key] for each in scores), Score()) for key in scores[0]})


def outcomes_of(subject: Subject, places: list[int]) -> dict[int, TrialOutcome]:
    trials = subject.trials.filter(contender__in=places).order_by("contender")
    return {
        t.contender: TrialOutcome(
            _read_score(t.score), tuple(t.sizes), LOSSES_ADAPTER.validate_python(t.losses)
        )
        for t in trials
    }


@dataclass(frozen=True)
class LossList:
    """A contender's losses as a sequence for a paginator. A slice loads only its own trials."""

    subjects: list[Subject]
    contender: int
    kind: LossKind | None = None

    @cached_property
    def counts(self) -> dict[int, int]:
        trials = Trial.objects.filter(subject__in=self.subjects, contender=self.contender)
        columns = [f"{kind}_losses" for kind in LossKind if self.kind in (None, kind)]
        return {subject: sum(each) for subject, *each in trials.values_list("subject", *columns)}

    def __len__(self) -> int:
        return sum(self.counts.values())

    def __getitem__(self, wanted: slice) -> list[NumberedLoss]:
        start, stop, _ = wanted.indices(len(self))
        listed: list[NumberedLoss] = []
        for subject in self.subjects:
            count = self.counts.get(subject.id, 0)
            if count and start < count and stop > 0:
                listed += list(self._losses_in(subject))[max(0, start) : stop]
            start, stop = start - count, stop - count
        return listed

    def _losses_in(self, subject: Subject) -> Iterator[NumberedLoss]:
        losses = outcomes_of(subject, [self.contender])[self.contender].losses
        for number, loss in enumerate(losses, 1):
            if self.kind in (None, loss.kind):
                yield NumberedLoss(subject, number, loss)
