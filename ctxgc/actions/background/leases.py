"""Who is working on a job. A worker that dies loses its lease, and the job goes on elsewhere."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from typing import TypeVar

from django.db import Error, connection
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from ctxgc.models import Job
from ctxgc.models.leased import Leased

Row = TypeVar("Row", bound=Leased)

LEASE = timedelta(seconds=20)
RENEW_SECONDS = 4
# A broker can lose a message, so one that has had no effect for this long is sent again.
RESEND_AFTER = timedelta(seconds=30)

_under_way: set[threading.Event] = set()
_stopping = threading.Event()


class LeaseLost(Exception):
    """The job was cancelled, or has gone to another worker."""


def claimable(model: type[Row]) -> QuerySet[Row]:
    now = timezone.now()
    due = Q(not_before__lte=now) if issubclass(model, Job) else Q()
    lapsed = Q(status=Leased.Status.RUNNING, lease_until__lt=now)
    return model._default_manager.filter(Q(due, status=Leased.Status.QUEUED) | lapsed)


def claim_next(model: type[Row], **which: object) -> Row | None:
    """Takes the oldest row that is due. The update is conditional, so one worker gets it."""
    due, lease = claimable(model).filter(**which), secrets.token_hex(16)
    for id in list(due.order_by("pk").values_list("pk", flat=True)):
        taken = not _stopping.is_set() and due.filter(pk=id).update(
            status=Leased.Status.RUNNING,
            lease=lease,
            lease_until=timezone.now() + LEASE,
            attempts=F("attempts") + 1,
            **({"sent": None} if issubclass(model, Job) else {}),
        )
        if taken and (row := model._default_manager.filter(pk=id, lease=lease).first()):
            return row
    return None


def held(row: Row) -> QuerySet[Row]:
    """Finds the row for as long as this worker has its lease."""
    rows = type(row)._default_manager
    return rows.filter(pk=row.pk, lease=row.lease, status=Leased.Status.RUNNING)


def release(row: Leased) -> bool:
    """Puts the row back on the queue, with all its tries. False if the lease was lost."""
    return bool(held(row).update(status=Leased.Status.QUEUED, attempts=0))


def check_held(job: Job) -> None:
    """Inside a transaction, this also keeps the lease from passing until the commit."""
    if not held(job).update(lease_until=timezone.now() + LEASE):
        raise LeaseLost


@contextmanager
def keeping_lease(row: Leased) -> Iterator[threading.Event]:
    """Keeps the lease through calls that outlast it. The event is set once work should stop."""
    over = threading.Event()

    def renew() -> None:
        while not over.wait(RENEW_SECONDS):
            # If the lease lapses, the commit finds out. A connection that broke is not used again.
            with suppress(Error), closing(connection):
                if not held(row).update(lease_until=timezone.now() + LEASE):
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
    waiting = claimable(Job).filter(Q(sent=None) | Q(sent__lt=now - RESEND_AFTER))
    ids = list(waiting.order_by("not_before").values_list("id", flat=True)[:most])
    if ids:
        Job.objects.filter(id__in=ids).update(sent=now)
    return ids


def mark_unsent(job_id: int) -> None:
    Job.objects.filter(id=job_id).update(sent=None)
