"""Asking for a proof's estimate, approving it, and cancelling."""

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from ctxgc.engine.policy import Policy
from ctxgc.errors import BadInput, Refused
from ctxgc.jobs.signals import signal_work_queued
from ctxgc.lab import limits
from ctxgc.lab.results import contender_at
from ctxgc.lab.scoring.trials import Method
from ctxgc.llm.client import MIN_REPLY_LIMIT
from ctxgc.models import Endpoint, Experiment, Proof, Sample, User
from ctxgc.models.endpoint import DEFAULT_ENDPOINT
from ctxgc.models.leased import ACTIVE_STATUSES
from ctxgc.summaries.endpoints import endpoint_for, preset_parameters, summarizer_model

MAX_MODEL_CHARS = 200


def offered_endpoints() -> list[Endpoint]:
    default = endpoint_for(Policy()) if settings.SUMMARIZER_URL else None
    return [*filter(None, [default]), *Endpoint.objects.order_by("name")]


def find_endpoint(name: str) -> Endpoint | None:
    return next((each for each in offered_endpoints() if each.name == name), None)


def endpoint_of(proof: Proof) -> tuple[Endpoint, Policy]:
    """The proof's endpoint, and a policy that names its model and preset."""
    endpoint = find_endpoint(proof.endpoint)
    if endpoint is None:
        raise BadInput(f"no endpoint is named {proof.endpoint[:60]!r}")
    name = "" if endpoint.name == DEFAULT_ENDPOINT else endpoint.name
    named = {"endpoint": name, "summarization_model": proof.model, "preset": proof.preset}
    return endpoint, Policy().model_copy(update=named)


def queue_estimate(experiment: Experiment, proof: Proof) -> Proof:
    """Check and save a new proof. A worker samples its turns, and calls no model."""
    if experiment.active or not experiment.subjects.exists():
        raise Refused("the experiment has no results yet")
    if contender_at(experiment, proof.contender).method is not Method.POLICY:
        raise BadInput("choose one of the experiment's policies")
    if not 1 <= proof.turns <= limits.MAX_PROOF_TURNS:
        raise BadInput(f"a proof samples from 1 to {limits.MAX_PROOF_TURNS} turns")
    if not MIN_REPLY_LIMIT <= proof.reply_tokens <= limits.MAX_REPLY_TOKENS:
        raise BadInput(
            f"a reply's limit must be from {MIN_REPLY_LIMIT} to {limits.MAX_REPLY_TOKENS:,}"
        )
    if len(proof.model) > MAX_MODEL_CHARS or not proof.model.isprintable():
        raise BadInput(f"a model's name is up to {MAX_MODEL_CHARS} printable characters")
    if not proof.preset.isprintable():
        raise BadInput("no preset has that name")
    endpoint, policy = endpoint_of(proof)
    preset_parameters(policy)  # raises if there is no such preset
    if Proof.objects.filter(status__in=ACTIVE_STATUSES).count() >= limits.MAX_WAITING:
        raise Refused(f"{limits.MAX_WAITING} proofs are waiting; cancel one, or try later")
    proof.experiment, proof.model = experiment, summarizer_model(endpoint, policy)
    proof.save()
    signal_work_queued(Proof)
    return proof


@transaction.atomic
def start_proof(proof: Proof, user: User) -> None:
    """Approve the estimate, or go on with the turns that are unasked or failed. Safe to repeat."""
    if proof.differing_turns is None:
        raise Refused("the proof has no estimate yet")
    if not proof.samples.filter(status__in=(Sample.Status.WAITING, Sample.Status.FAILED)).exists():
        return
    idle = Proof.objects.filter(id=proof.id).exclude(status__in=ACTIVE_STATUSES)
    now = timezone.now()  # the doctor counts its wait from here
    if idle.update(
        status=Proof.Status.QUEUED,
        approved_by=user,
        attempts=0,
        error="",
        lease_until=now,
    ):
        proof.samples.filter(status=Sample.Status.FAILED).update(status=Sample.Status.WAITING)
        signal_work_queued(Proof)


def cancel_proof(proof: Proof) -> None:
    """The replies so far are kept."""
    active = Proof.objects.filter(id=proof.id, status__in=ACTIVE_STATUSES)
    active.update(status=Proof.Status.CANCELLED)
