"""The lab's proofs: a model's replies to sampled turns, with and without collection."""

from django.db import models

from ctxgc.models.fields import AnyJSONField, AnyTextField
from ctxgc.models.lab import Experiment, Subject
from ctxgc.models.leased import Leased
from ctxgc.models.session import Session
from ctxgc.models.user import User


class Proof(Leased):
    """It is queued twice: to sample turns and estimate their cost, and once that is approved."""

    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="proofs")
    contender = models.PositiveIntegerField()  # its index in the experiment's contenders
    endpoint = models.CharField(max_length=200)
    model = models.CharField(max_length=200)
    preset = models.CharField(max_length=200, blank=True)
    turns = models.PositiveIntegerField()  # how many to sample
    reply_tokens = models.PositiveIntegerField()

    # Null until the sample is drawn. Those that are over the model's window are among them.
    differing_turns = models.PositiveIntegerField(null=True, blank=True)
    turns_over_window = models.PositiveIntegerField(default=0)
    estimate = models.FloatField(null=True, blank=True)  # US dollars; null if there is no price
    approved_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    spent = models.FloatField(default=0)
    share_done = models.FloatField(default=0)  # of the sampling
    error = AnyTextField(blank=True)  # never a provider's words, which may quote a session

    class Meta:
        indexes = [models.Index(name="proof_by_status", fields=["status"])]

    def __str__(self) -> str:
        return f"Proof {self.id}"

    @property
    def awaits_approval(self) -> bool:
        return self.status == self.Status.DONE and not self.approved_by_id


class Sample(models.Model):
    """One sampled turn. Each reply is stored as it arrives, so that none is paid for twice."""

    class Status(models.TextChoices):
        WAITING = "waiting", "Not asked yet"
        ANSWERED = "answered"
        OVER_WINDOW = "over_window", "Over the model’s window"
        FAILED = "failed", "The call failed"
        CHANGED = "changed", "The conversation has changed or gone"

    proof = models.ForeignKey(Proof, models.CASCADE, related_name="samples")
    subject = models.ForeignKey(Subject, models.CASCADE, related_name="samples")
    # The subject's session, by which a purge finds the row.
    session = models.ForeignKey(
        Session, models.CASCADE, null=True, blank=True, related_name="samples"
    )
    message = models.PositiveIntegerField()  # the recorded reply that the model is asked for again
    full_tokens = models.PositiveIntegerField()
    payload_tokens = models.PositiveIntegerField()

    status = models.CharField(max_length=16, choices=Status, default=Status.WAITING)
    replies = AnyJSONField(default=list, blank=True)  # two to the full history, one to the payload
    error = AnyTextField(blank=True)
    # These outlast the replies, which a purge erases.
    self_agrees = models.BooleanField(default=False)
    payload_agreements = models.PositiveSmallIntegerField(default=0)  # with 0, 1 or 2 replies

    def __str__(self) -> str:
        return f"Sample {self.id}"

    @property
    def input_tokens(self) -> int:
        return 2 * self.full_tokens + self.payload_tokens
