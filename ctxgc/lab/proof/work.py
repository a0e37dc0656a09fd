"""Running a proof: first its sample and estimate, and after approval its calls."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.db import transaction
from django.db.models import F

from ctxgc.engine.tokens import replace_surrogates
from ctxgc.errors import Refused
from ctxgc.formats.jsontext import dumps
from ctxgc.jobs.attempts import run_attempt, work_on_next
from ctxgc.jobs.leases import LeaseLost, if_leased
from ctxgc.lab.proof.actions import endpoint_of
from ctxgc.lab.proof.agreement import Reply, same_step
from ctxgc.lab.proof.results import REPLIES_ADAPTER
from ctxgc.lab.proof.sources import Outdated, Source, read_sources
from ctxgc.lab.proof.turns import PairedTurn, differing_turns, request_messages
from ctxgc.lab.results import contender_at
from ctxgc.llm.catalogue import find_model
from ctxgc.llm.client import Completion, reply_limit
from ctxgc.llm.failures import (
    ModelFailure,
    PermanentFailure,
    PromptTruncated,
    RequestRejected,
    RequestTooLarge,
)
from ctxgc.llm.replies import CUT_BY_LIMIT, CUT_BY_WINDOW, visible_text
from ctxgc.models import Proof, Sample, Subject
from ctxgc.sessions.long_writes import atomic_write
from ctxgc.summaries.calls import COUNTING_MARGIN, call_model
from ctxgc.summaries.endpoints import call_cost, target_for

# The waits before a failed call is tried again, unless the endpoint asks for longer.
RETRY_SECONDS = (2, 8)
MAX_RETRY_SECONDS = 120
MAX_FAILED_IN_A_ROW = 3
REPORT_SECONDS = 1


def run_next_proof() -> bool:
    """Whether another may be waiting."""
    return work_on_next(Proof, _attempt)


def _attempt(proof: Proof) -> bool:
    def work(stop: threading.Event) -> None:
        job = _Work(proof, stop)
        if proof.approved_by_id:
            job.ask_all()
        elif proof.differing_turns is None:
            job.draw_sample()

    def end(error: str) -> None:
        status = Proof.Status.FAILED if error else Proof.Status.DONE
        if_leased(proof).update(status=status, error=error)

    return run_attempt(proof, work, end, discreet=True)  # an error may quote a conversation


class _Work:
    def __init__(self, proof: Proof, stop: threading.Event) -> None:
        self.proof, self.leased, self.stop = proof, if_leased(proof), stop
        self.contender = contender_at(proof.experiment, proof.contender)
        self.endpoint, policy = endpoint_of(proof)
        self.target, self.model = target_for(self.endpoint, policy), find_model(proof.model)
        # Once it is approved, a preset that has been edited since can't raise the limit.
        if proof.approved_by_id and reply_limit(self.target, 0) > proof.reply_tokens:
            raise Refused("the preset now allows longer replies than were estimated")
        self.reply_tokens = reply_limit(self.target, proof.reply_tokens)
        self.reported = time.monotonic()
        self.failed_in_a_row = 0

    def turns(self, source: Source) -> Iterator[tuple[PairedTurn, int, int]]:
        """Each turn, with about the tokens that the proof's model counts in its two requests."""
        settings = self.proof.experiment.policies[self.contender.policy]
        scale = self.model.meter.scale / source.history.model.meter.scale
        for turn in differing_turns(source.history, settings, self.contender.budget, self.tick):
            full, payload = (round(size * scale) for size in turn.sizes)
            yield turn, full, payload

    def draw_sample(self) -> None:
        experiment, window = self.proof.experiment, self.endpoint.window or self.model.window
        subjects = list(experiment.subjects.order_by("number"))
        fitting: list[tuple[Subject, int, int, int]] = []
        read = differing = 0
        for read, source in enumerate(read_sources(experiment, subjects, self.tick), 1):
            for turn, full, payload in self.turns(source):
                differing += 1
                if not window or max(full, payload) + self.reply_tokens <= window:
                    fitting.append((source.subject, turn.message, full, payload))
            self.save(share_done=read / len(subjects))
        if not read:
            raise Refused("the experiment's sessions and files are no longer kept")
        drawn = random.sample(fitting, min(self.proof.turns, len(fitting)))
        sizes = [size for *_, full, payload in drawn for size in (full, full, payload)]
        margin = 1 if self.model.exact else COUNTING_MARGIN
        costs = [self.cost(round(size * margin), self.reply_tokens) for size in sizes]
        with transaction.atomic():
            self.save(
                differing_turns=differing,
                turns_over_window=differing - len(fitting),
                reply_tokens=self.reply_tokens,
                estimate=None if None in costs else sum(filter(None, costs)),
            )
            remaining = set(experiment.subjects.values_list("id", flat=True))
            Sample.objects.bulk_create(
                Sample(
                    proof=self.proof,
                    subject=subject,
                    session_id=subject.session_id,
                    message=message,
                    full_tokens=full,
                    payload_tokens=payload,
                )
                for subject, message, full, payload in drawn
                if subject.id in remaining
            )

    def ask_all(self) -> None:
        waiting = self.proof.samples.filter(status=Sample.Status.WAITING)
        in_order = self.proof.experiment.subjects.order_by("number")
        while True:
            subjects = list(in_order.filter(id__in=waiting.values("subject")))
            with suppress(Outdated):
                for source in read_sources(self.proof.experiment, subjects, self.tick):
                    self.ask_turns(source, list(waiting.filter(subject=source.subject)))
                break
        with transaction.atomic():
            self.save()
            waiting.update(status=Sample.Status.CHANGED)  # the replay no longer has these turns

    def ask_turns(self, source: Source, samples: list[Sample]) -> None:
        wanted = {sample.message: sample for sample in samples}
        for turn, full, payload in self.turns(source):
            if sample := wanted.pop(turn.message, None):
                grown = 2 * full + payload > COUNTING_MARGIN * sample.input_tokens
                resized = (full, payload) != (sample.full_tokens, sample.payload_tokens)
                # Far more was never approved, and a turn's replies have to be to one history.
                if grown or (resized and sample.replies):
                    self.store(source, sample, status=Sample.Status.CHANGED)
                else:
                    sample.full_tokens, sample.payload_tokens = full, payload
                    self.ask_turn(source, sample, turn)
            if not wanted:
                return

    def ask_turn(self, source: Source, sample: Sample, turn: PairedTurn) -> None:
        """The full history goes first, so that a turn that is over the window costs nothing."""
        replies = REPLIES_ADAPTER.validate_python(sample.replies)
        try:
            while len(replies) < 3:
                replies.append(self.ask(source, sample, turn, from_payload=len(replies) == 2))
                self.store(source, sample, **_columns_for(replies))
        except RequestTooLarge as failure:
            self.store(source, sample, status=Sample.Status.OVER_WINDOW, error=str(failure))
        except ModelFailure as failure:
            # Turns that always fail must not keep a resumed proof from reaching the others.
            self.failed_in_a_row += not sample.error
            self.store(source, sample, status=Sample.Status.FAILED, error=str(failure))
            if self.failed_in_a_row >= MAX_FAILED_IN_A_ROW:
                raise Refused(f"calls for {MAX_FAILED_IN_A_ROW} turns in a row failed") from None
        else:
            self.failed_in_a_row = 0

    def ask(self, source: Source, sample: Sample, turn: PairedTurn, *, from_payload: bool) -> Reply:
        messages = request_messages(turn.payload if from_payload else turn.full)
        size = sample.payload_tokens if from_payload else sample.full_tokens
        target, waits = replace(self.target, tools=turn.tools), list(RETRY_SECONDS)
        while True:
            source.check_current()
            self.save()
            try:
                completion = call_model(
                    self.endpoint, target, None, messages, self.reply_tokens, self.stop, size
                )
                self.charge(completion.input_tokens, completion.output_tokens)
                return _read_reply(completion)
            except ModelFailure as failure:
                if isinstance(failure, PromptTruncated):
                    self.charge(failure.read, 0)
                if from_payload and isinstance(failure, RequestRejected):
                    return Reply(str(failure), refused=True)  # it took the full history, twice
                if not waits or isinstance(failure, PermanentFailure | RequestTooLarge):
                    raise
                self.stop.wait(min(max(waits.pop(0), failure.wait), MAX_RETRY_SECONDS))

    def store(self, source: Source, sample: Sample, **columns: Any) -> None:
        """A reply that has been paid for is stored even if the proof was cancelled meanwhile."""
        if not self._store_unless_purged(source, sample, columns):
            raise Outdated

    @atomic_write
    def _store_unless_purged(self, source: Source, sample: Sample, columns: dict[str, Any]) -> bool:
        if not (allowed := source.lock_against_purges()):
            columns = {"status": Sample.Status.CHANGED, "replies": []}
        ours = Proof.objects.filter(id=self.proof.id, lease=self.proof.lease)
        if not ours.update(attempts=1):
            raise LeaseLost
        sizes = {"full_tokens": sample.full_tokens, "payload_tokens": sample.payload_tokens}
        Sample.objects.filter(id=sample.id).update(**sizes, **columns)
        return allowed

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        return call_cost(self.endpoint, self.proof.model, input_tokens, output_tokens)

    def charge(self, input_tokens: int, output_tokens: int) -> None:
        if cost := self.cost(input_tokens, output_tokens):
            Proof.objects.filter(id=self.proof.id).update(spent=F("spent") + cost)

    def tick(self) -> None:
        if self.stop.is_set() or time.monotonic() - self.reported > REPORT_SECONDS:
            self.save()

    def save(self, **columns: object) -> None:
        """Raises if the proof has been cancelled, or this worker has to stop."""
        self.reported = time.monotonic()
        if self.stop.is_set() or not self.leased.update(lease=self.proof.lease, **columns):
            raise LeaseLost


def _columns_for(replies: list[Reply]) -> dict[str, Any]:
    columns = {"replies": REPLIES_ADAPTER.dump_python(replies, mode="json"), "error": ""}
    if len(replies) < 3:
        return columns
    first, second, from_payload = replies
    return columns | {
        "status": Sample.Status.ANSWERED,
        "self_agrees": same_step(first, second),
        "payload_agreements": same_step(first, from_payload) + same_step(second, from_payload),
    }


def _read_reply(completion: Completion) -> Reply:
    reason = completion.finish_reason
    if reason == "error":
        raise ModelFailure("the model broke off with an error")
    if reason in CUT_BY_WINDOW:
        raise RequestTooLarge("the reply was cut off by the model's window")
    if completion.refusal or reason == "content_filter":
        return Reply(_clean(completion.refusal) or "Stopped by a content filter.", refused=True)
    calls = tuple(map(_read_call, completion.tool_calls))
    return Reply(_clean(visible_text(completion)), calls, cut_off=reason in CUT_BY_LIMIT)


def _read_call(call: Any) -> tuple[str, str]:
    if custom := getattr(call, "custom", None):
        return _clean(getattr(custom, "name", "")), _clean(getattr(custom, "input", ""))
    return _clean(getattr(call, "name", "")), _clean(getattr(call, "arguments", ""))


def _clean(value: Any) -> str:
    """Some servers give a call's arguments as an object."""
    return replace_surrogates(value if isinstance(value, str) else dumps(value))
