from django.db import models
from django.utils import timezone

ACTIVE_STATUSES = ("queued", "running")


class Leased(models.Model):
    """Base for background work. A worker owns the row for as long as it renews the lease."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED)
    created = models.DateTimeField(default=timezone.now)
    lease = models.CharField(max_length=32, blank=True)
    lease_until = models.DateTimeField(null=True, blank=True)
    attempts = models.PositiveIntegerField(default=0)  # since it last made progress

    class Meta:
        abstract = True

    @property
    def active(self) -> bool:
        return self.status in ACTIVE_STATUSES
