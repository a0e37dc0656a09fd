"""Read proofs and what they found."""

from collections import Counter
from dataclasses import dataclass

from django.db.models import F, QuerySet
from pydantic import TypeAdapter

from ctxgc.errors import NotFound
from ctxgc.lab.proof.agreement import Agreement, Reply
from ctxgc.models import Experiment, Proof, Sample

REPLIES_ADAPTER = TypeAdapter(list[Reply])


@dataclass(frozen=True, slots=True)
class ProofResult:
    sampled: int
    statuses: Counter[str]
    input_tokens: int  # of all three requests of every sampled turn
    agreement: Agreement | None  # None until a turn is answered

    @property
    def calls(self) -> int:
        return 3 * self.sampled

    @property
    def answered(self) -> int:
        return self.statuses[Sample.Status.ANSWERED]

    @property
    def finished(self) -> int:
        return self.sampled - self.statuses[Sample.Status.WAITING]

    @property
    def resumable(self) -> int:
        return self.statuses[Sample.Status.WAITING] + self.statuses[Sample.Status.FAILED]


def get_proof(experiment: Experiment, id: int) -> Proof:
    if proof := experiment.proofs.select_related("approved_by").filter(id=id).first():
        return proof
    raise NotFound("the experiment has no such proof")


def result_of(proof: Proof) -> ProofResult:
    samples = list(proof.samples.defer("replies", "error"))
    answered = (each for each in samples if each.status == Sample.Status.ANSWERED)
    turns = [(each.self_agrees, each.payload_agreements) for each in answered]
    return ProofResult(
        len(samples),
        Counter(each.status for each in samples),
        sum(each.input_tokens for each in samples),
        Agreement(turns) if turns else None,
    )


def turns_that_differ(proof: Proof) -> QuerySet[Sample]:
    """First come those where the model agrees with itself, so that the payload is the cause."""
    answered = _samples(proof).filter(status=Sample.Status.ANSWERED)
    return answered.exclude(self_agrees=True, payload_agreements=2).order_by(
        "-self_agrees", "payload_agreements", "subject__number", "message"
    )


def turns_left_out(proof: Proof) -> QuerySet[Sample]:
    asked = _samples(proof).exclude(status__in=(Sample.Status.WAITING, Sample.Status.ANSWERED))
    return asked.defer("replies").order_by("subject__number", "message")


def count_odd_replies(proof: Proof) -> Counter[str]:
    """How many replies of the answered turns were refusals, empty or cut off."""
    stored = proof.samples.filter(status=Sample.Status.ANSWERED).values_list("replies", flat=True)
    return Counter(
        "refused" if reply.refused else "cut off" if reply.cut_off else "empty"
        for replies in stored
        for reply in REPLIES_ADAPTER.validate_python(replies)
        if reply.cut_off or not reply.takes_a_step
    )


def _samples(proof: Proof) -> QuerySet[Sample]:
    # A session that is being purged is hidden at once, and deleted later.
    shown = proof.samples.exclude(session__purging=True)
    return shown.annotate(file_title=F("subject__title"), session_title=F("session__title"))
