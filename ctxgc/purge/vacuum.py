"""The last step of a purge on PostgreSQL or a large SQLite file: rewriting the database.

This blocks other users of the database, so a worker does it at a quiet moment, once for all the
purges whose rows are cleared. Only then are those purges done.
"""

import threading
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from django.db import Error
from django.db.models import QuerySet
from django.utils import timezone

from ctxgc.errors import Refused
from ctxgc.jobs.leases import LeaseLost, claim_next, if_leased, keep_lease_alive
from ctxgc.models import Exchange, Purge, Session, Upload
from ctxgc.models.leased import ACTIVE_STATUSES
from ctxgc.outages import log_outage
from ctxgc.purge import disk

# The database must have been idle for about as long as the rewrite will take, within these bounds.
REWRITTEN_BYTES_PER_SECOND = 20 * 2**20
MIN_QUIET, MAX_QUIET = timedelta(seconds=15), timedelta(minutes=30)
# Rewrite anyway after this long. Purges are requested in working hours, so it tends to be night.
MAX_WAIT = timedelta(hours=12)
RETRY_AFTER = timedelta(minutes=10)

WAITING_MESSAGE = (
    "The text is out of every row, and may still be in the database's files. Those are rewritten"
    " at the next quiet moment, or after 12 hours. `ctxgc purge --compact` does it now."
)


def waiting_purges() -> QuerySet[Purge]:
    return Purge.objects.filter(status__in=ACTIVE_STATUSES, rows_cleared__isnull=False).order_by(
        "id"
    )


def compact_database(check_stop: Callable[[], None] = lambda: None) -> None:
    """Rewrite the database now, even if it is busy. Purges still changing rows need another."""
    ids = list(waiting_purges().values_list("id", flat=True))
    remains = disk.rewrite_database(check_stop)
    Purge.objects.filter(id__in=ids).update(
        status=Purge.Status.DONE, finished=timezone.now(), remains=remains
    )


def compact_if_due() -> None:
    """The lease on the oldest waiting purge keeps other workers from doing the same."""
    oldest = waiting_purges().first()
    if not (oldest and _is_due(oldest) and (claimed := claim_next(Purge, pk=oldest.id))):
        return
    try:
        with keep_lease_alive(claimed) as stop:
            compact_database(partial(_raise_if_stopped, stop))
    except LeaseLost:
        if_leased(claimed).update(status=Purge.Status.QUEUED)
    except (Refused, Error) as error:
        cause = str(error) if isinstance(error, Refused) else log_outage(error)
        if_leased(claimed).update(
            lease_until=timezone.now() + RETRY_AFTER
        )  # each try blocks others
        if not cause:
            raise
        waiting_purges().update(remains=f"{WAITING_MESSAGE} The last try failed: {cause}.")


def _is_due(oldest: Purge) -> bool:
    now = timezone.now()
    if oldest.rows_cleared and oldest.rows_cleared < now - MAX_WAIT:
        return True
    rewrite_time = timedelta(seconds=disk.database_bytes() / REWRITTEN_BYTES_PER_SECOND)
    since = now - min(max(rewrite_time, MIN_QUIET), MAX_QUIET)
    activity = (
        Session.objects.filter(updated__gt=since),
        Exchange.objects.filter(time__gt=since),
        Upload.objects.filter(status__in=ACTIVE_STATUSES),
        Purge.objects.filter(status__in=ACTIVE_STATUSES).exclude(rows_cleared__lte=since),
    )
    return not any(rows.exists() for rows in activity)


def _raise_if_stopped(stop: threading.Event) -> None:
    if stop.is_set():
        raise LeaseLost
