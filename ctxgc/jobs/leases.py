"""Leases on background work. If a worker dies, its lease expires and another takes over."""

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

LeasedRow = TypeVar("LeasedRow", bound=Leased)

LEASE_DURATION = timedelta(seconds=20)
RENEW_SECONDS = 4
# A broker can lose a message, so a job that is still unclaimed after this long is sent again.
RESEND_AFTER = timedelta(seconds=30)

_stop_events: set[threading.Event] = set()
_stopping = threading.Event()


class LeaseLost(Exception):
    """The job was cancelled, or has gone to another worker."""


def claimable(model: type[LeasedRow]) -> QuerySet[LeasedRow]:
    now = timezone.now()
    due = Q(not_before__lte=now) if issubclass(model, Job) else Q()
    expired = Q(status=Leased.Status.RUNNING, lease_until__lt=now)
    return model._default_manager.filter(Q(due, status=Leased.Status.QUEUED) | expired)


def claim_next(model: type[LeasedRow], **filters: object) -> LeasedRow | None:
    """Claim the oldest row that is due. The UPDATE is conditional, so only one worker wins."""
    due, lease = claimable(model).filter(**filters), secrets.token_hex(16)
    for id in list(due.order_by("pk").values_list("pk", flat=True)):
        taken = not _stopping.is_set() and due.filter(pk=id).update(
            status=Leased.Status.RUNNING,
            lease=lease,
            lease_until=timezone.now() + LEASE_DURATION,
            attempts=F("attempts") + 1,
            **({"sent": None} if issubclass(model, Job) else {}),
        )
        if taken and (row := model._default_manager.filter(pk=id, lease=lease).first()):
            return row
    return None


def if_leased(row: LeasedRow) -> QuerySet[LeasedRow]:
    """A queryset that matches the row only while this worker holds its lease."""
    rows = type(row)._default_manager
    return rows.filter(pk=row.pk, lease=row.lease, status=Leased.Status.RUNNING)


def release(row: Leased) -> bool:
    """Requeue the row and reset its attempts. False if the lease was already lost."""
    return bool(if_leased(row).update(status=Leased.Status.QUEUED, attempts=0))


def renew_lease(job: Job) -> None:
    """Renew the lease or raise. In a transaction, nobody can take it before the commit."""
    if not if_leased(job).update(lease_until=timezone.now() + LEASE_DURATION):
        raise LeaseLost


@contextmanager
def keep_lease_alive(row: Leased) -> Iterator[threading.Event]:
    """Renew the lease from a background thread. Yields an event that is set when work must stop."""
    stop = threading.Event()

    def renew() -> None:
        while not stop.wait(RENEW_SECONDS):
            # Errors are ignored, since the commit detects a lost lease. The connection is closed
            # each time, so that a broken one is not reused.
            with suppress(Error), closing(connection):
                if not if_leased(row).update(lease_until=timezone.now() + LEASE_DURATION):
                    stop.set()

    threading.Thread(target=renew, name="ctxgc-lease", daemon=True).start()
    _stop_events.add(stop)
    try:
        yield stop
    finally:
        _stop_events.discard(stop)
        stop.set()


def stop_jobs() -> None:
    """For shutdown: tell this process's jobs to requeue themselves, and claim no more."""
    _stopping.set()
    for stop in list(_stop_events):
        stop.set()


def is_stopping() -> bool:
    return _stopping.is_set()


def take_unsent_jobs(limit: int) -> list[int]:
    """Mark as sent, and return, the due jobs that the broker is not known to have."""
    now = timezone.now()
    waiting = claimable(Job).filter(Q(sent=None) | Q(sent__lt=now - RESEND_AFTER))
    ids = list(waiting.order_by("not_before").values_list("id", flat=True)[:limit])
    if ids:
        Job.objects.filter(id__in=ids).update(sent=now)
    return ids


def mark_unsent(job_id: int) -> None:
    Job.objects.filter(id=job_id).update(sent=None)
