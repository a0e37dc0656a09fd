"""Run one attempt at a summary, upload, experiment or purge, and handle how it ends."""

import logging
import threading
from collections.abc import Callable

from ctxgc.errors import Refused
from ctxgc.jobs.leases import LeasedRow, LeaseLost, claim_next, if_leased, keep_lease_alive, release
from ctxgc.llm.failures import CallCancelled, ModelFailure, PermanentFailure
from ctxgc.models.leased import Leased
from ctxgc.outages import log_outage, outage_cause

logger = logging.getLogger(__name__)

# Consecutive attempts that made no progress.
MAX_ATTEMPTS = 4


def work_on_next(
    model: type[LeasedRow], work_on: Callable[[LeasedRow], bool], **filters: object
) -> bool:
    """Claim and work on the next row. False means stop until the scheduler calls again."""
    row = claim_next(model, **filters)
    try:
        return row is not None and work_on(row)
    except Exception as error:
        if not log_outage(error):
            raise
        return False


def run_attempt(
    row: Leased,
    work: Callable[[threading.Event], None],
    end: Callable[[str], None],
    *,
    requeue: Callable[[ModelFailure], None] | None = None,
    discreet: bool = False,
) -> bool:
    """Run `work` under the row's lease, and return False if the row went back on the queue.

    `end` gets the final error message, or "" on success. `requeue` is for rows that must wait
    before a retry. A shutdown or an outage does not count as an attempt, and an outage is re-
    raised. With `discreet`, an exception's message is kept out of the log.
    """
    failure: Refused | None = None
    try:
        if row.attempts > MAX_ATTEMPTS:
            raise Refused("the worker died each time that it came to the same place")
        with keep_lease_alive(row) as stop:
            work(stop)
    except (LeaseLost, CallCancelled):
        return not release(row)
    except Refused as refusal:
        failure = refusal
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, KeyboardInterrupt) or outage_cause(error):
            release(row)
            raise
        name = type(error).__name__
        logged = RuntimeError(name).with_traceback(error.__traceback__) if discreet else error
        logger.error("%s broke off", row, exc_info=logged)
        failure = ModelFailure(f"an internal error ({name}); see the log")
    last = isinstance(failure, PermanentFailure) or row.attempts >= MAX_ATTEMPTS
    if last or not isinstance(failure, ModelFailure):
        end(str(failure or ""))
        return True
    if requeue:
        requeue(failure)
    else:
        if_leased(row).update(status=Leased.Status.QUEUED)
    return False
