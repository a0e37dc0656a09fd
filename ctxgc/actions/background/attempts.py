"""One try at an upload, an experiment or a purge, and the ways in which it can end."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar

from django.db.models import Q, QuerySet
from django.utils import timezone

from ctxgc.actions.background.leases import LeaseLost, keeping_lease, take
from ctxgc.errors import Refused
from ctxgc.models.leased import Leased
from ctxgc.outages import outage_behind, report_outage

logger = logging.getLogger(__name__)

Row = TypeVar("Row", bound=Leased)

# Tries in a row that made no progress.
MOST_ATTEMPTS = 3


def claim_next(model: type[Row], **which: object) -> tuple[Row, QuerySet[Row]] | None:
    """The oldest row that is due, and a query that finds it for as long as the lease is held."""
    rows = model._default_manager
    lapsed = Q(status=Leased.Status.RUNNING, lease_until__lt=timezone.now())
    due = rows.filter(Q(status=Leased.Status.QUEUED) | lapsed, **which)
    for id in list(due.order_by("pk").values_list("pk", flat=True)):
        if lease := take(due.filter(pk=id)):
            held = rows.filter(pk=id, lease=lease, status=Leased.Status.RUNNING)
            if row := held.first():
                return row, held
    return None


def work_on_next(
    model: type[Row], work_on: Callable[[Row, QuerySet[Row]], bool], **which: object
) -> bool:
    """Whether to go on to another. After an outage, the scheduler comes back to it."""
    claimed = claim_next(model, **which)
    try:
        return claimed is not None and work_on(*claimed)
    except Exception as error:
        if not report_outage(error):
            raise
        return False


def attempt(
    row: Row,
    held: QuerySet[Row],
    work: Callable[[threading.Event], None],
    end: Callable[[str], None],
    *,
    discreet: bool = False,
) -> bool:
    """Does the work under the row's lease. False if the row has gone back on the queue.

    `end` is given the cause of a failure that is final, or nothing. A shutdown or an outage does
    not count as a try, and an outage is raised. With `discreet`, an error's text is not logged.
    """
    cause = ""
    try:
        if row.attempts > MOST_ATTEMPTS:
            raise Refused("the worker died each time that it came to the same place")
        with keeping_lease(held) as over:
            work(over)
    except LeaseLost:
        return not held.update(status=Leased.Status.QUEUED, attempts=0)
    except Refused as refusal:
        cause = str(refusal)
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, KeyboardInterrupt) or outage_behind(error):
            held.update(status=Leased.Status.QUEUED, attempts=0)
            raise
        name = type(error).__name__
        logged = RuntimeError(name).with_traceback(error.__traceback__) if discreet else error
        logger.error("%s broke off", row, exc_info=logged)
        if row.attempts < MOST_ATTEMPTS:
            held.update(status=Leased.Status.QUEUED)
            return False
        cause = f"an internal error ({name}); see the log"
    end(cause)
    return True
