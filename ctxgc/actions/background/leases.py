"""Who is working on a job. A worker that dies loses its lease, and the job goes on elsewhere."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from typing import Any

from django.db import Error, connection
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from ctxgc.models import Job

LEASE = timedelta(seconds=20)
RENEW_SECONDS = 4
# A broker can lose a message, so one that has had no effect for this long is sent again.
RESEND_AFTER = timedelta(seconds=30)

_under_way: set[threading.Event] = set()
_stopping = threading.Event()


class LeaseLost(Exception):
    """The job was cancelled, or has gone to another worker."""


def claimable() -> QuerySet[Job]:
    now = timezone.now()
    return Job.objects.filter(
        Q(status=Job.Status.QUEUED, not_before__lte=now)
        | Q(status=Job.Status.RUNNING, lease_until__lt=now)
    )


def claim(job_id: int) -> Job | None:
    lease = take(claimable().filter(id=job_id), sent=None)
    return Job.objects.filter(id=job_id, lease=lease).first() if lease else None


def take(row: QuerySet[Any], **columns: object) -> str | None:
    """One conditional update, so that of several workers exactly one gets the lease."""
    lease = secrets.token_hex(16)
    taken = not _stopping.is_set() and row.update(
        status=Job.Status.RUNNING,
        lease=lease,
        lease_until=timezone.now() + LEASE,
        attempts=F("attempts") + 1,
        **columns,
    )
    return lease if taken else None


def held(job: Job) -> QuerySet[Job]:
    return Job.objects.filter(id=job.id, lease=job.lease, status=Job.Status.RUNNING)


def check_held(job: Job) -> None:
    """Inside a transaction, this also keeps the lease from passing until the commit."""
    if not held(job).update(lease_until=timezone.now() + LEASE):
        raise LeaseLost


@contextmanager
def keeping_lease(row: QuerySet[Any]) -> Iterator[threading.Event]:
    """Keeps the lease through calls that outlast it. The event is set once work should stop."""
    over = threading.Event()

    def renew() -> None:
        while not over.wait(RENEW_SECONDS):
            # If the lease lapses, the commit finds out. A connection that broke is not used again.
            with suppress(Error), closing(connection):
                if not row.update(lease_until=timezone.now() + LEASE):
                    over.set()

    threading.Thread(target=renew, name="ctxgc-lease", daemon=True).start()
    _under_way.add(over)
    try:
        yield over
    finally:
        _under_way.discard(over)
        over.set()


def stop_jobs() -> None:
    """For a process that is shutting down: its jobs go back on the queue, and it takes no more."""
    _stopping.set()
    for over in list(_under_way):
        over.set()


def stopping() -> bool:
    return _stopping.is_set()


def unsent_jobs(most: int) -> list[int]:
    """Jobs that are due and that the broker is not known to hold, now marked as sent."""
    now = timezone.now()
    waiting = claimable().filter(Q(sent=None) | Q(sent__lt=now - RESEND_AFTER))
    ids = list(waiting.order_by("not_before").values_list("id", flat=True)[:most])
    if ids:
        Job.objects.filter(id__in=ids).update(sent=now)
    return ids


def mark_unsent(job_id: int) -> None:
    Job.objects.filter(id=job_id).update(sent=None)
