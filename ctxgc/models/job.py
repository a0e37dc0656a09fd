from django.db import models
from django.utils import timezone

from ctxgc.engine.triggers import Trigger
from ctxgc.models.fields import AnyTextField, choices
from ctxgc.models.leased import ACTIVE_STATUSES, Leased
from ctxgc.models.part_status import ActorKind
from ctxgc.models.session import Session


class Job(Leased):
    """Background work that calls a model. The row holds its state; the broker gets the id."""

    class Kind(models.TextChoices):
        SUMMARY = "summary"
        COMPRESSION = "compression", "Compression turn"

    session = models.ForeignKey(Session, models.CASCADE, related_name="jobs")
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.SUMMARY)
    trigger = models.CharField(max_length=16, choices=choices(Trigger))
    actor = AnyTextField()
    actor_kind = models.CharField(max_length=16, choices=choices(ActorKind))
    # The range of parts is fixed, so that a busy session can't keep the job running forever.
    first_part = models.PositiveIntegerField(default=1)
    last_part = models.PositiveIntegerField()
    requests = models.PositiveIntegerField(default=1)  # goes up when the scope is widened
    rebuilds = models.PositiveIntegerField(null=True, blank=True)  # the version to fall back on

    finished = models.DateTimeField(null=True, blank=True)
    not_before = models.DateTimeField(default=timezone.now)
    sent = models.DateTimeField(null=True, blank=True)  # when the broker was last given its id
    error = AnyTextField(blank=True)
    batches_done = models.PositiveIntegerField(default=0)
    batches = models.PositiveIntegerField(default=0)

    class Meta:
        indexes = [models.Index(name="job_by_status", fields=["status", "not_before"])]
        constraints = [
            models.UniqueConstraint(
                name="job_is_alone_in_its_session",
                fields=["session", "kind"],
                condition=models.Q(status__in=ACTIVE_STATUSES),
            )
        ]

    def __str__(self) -> str:
        return f"Job {self.id} of {self.session_id}"

    @property
    def progress(self) -> str:
        batch = self.batches_done + 1
        return f"batch {batch} of {max(batch, self.batches)}" if self.batches else ""
