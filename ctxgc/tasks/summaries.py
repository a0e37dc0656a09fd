"""Summary jobs, and getting them to a worker."""

import logging
import threading
from typing import Any

from kombu.exceptions import OperationalError

from ctxgc.actions.leases import mark_unsent, unsent_jobs
from ctxgc.actions.summarize import run_job
from ctxgc.tasks.app import SUMMARIES_AT_ONCE, app

logger = logging.getLogger(__name__)

_places = threading.BoundedSemaphore(SUMMARIES_AT_ONCE)


@app.task(name="ctxgc.summarize")
def summarize(job_id: int) -> None:
    if not _places.acquire(blocking=False):
        mark_unsent(job_id)
        return
    try:
        run_job(job_id)
    finally:
        _places.release()
    send_jobs(most=1)


def send_jobs(most: int = 100, **_: Any) -> None:
    """Also the receiver of `job_queued`."""
    ids = unsent_jobs(most)
    try:
        with app.connection_for_write() as connection:
            while ids:
                connection.ensure_connection(max_retries=0)
                app.send_task(summarize.name, (ids[0],), connection=connection, ignore_result=True)
                del ids[0]
    except OperationalError:
        logger.warning("The broker can't be reached; jobs wait until it can")
        for id in ids:
            mark_unsent(id)


@app.task(name="ctxgc.recover_jobs")
def recover_jobs() -> None:
    """Sends the jobs that are due for a retry, that a broker lost, or whose worker has died."""
    send_jobs()
