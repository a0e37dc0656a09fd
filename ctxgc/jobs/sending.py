"""Telling the broker of work. What it is not told of is a row still, and the scheduler finds it."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from django.db import connection
from django.db.models import Model
from kombu.exceptions import OperationalError

from ctxgc.jobs.app import app
from ctxgc.jobs.leases import mark_unsent, take_unsent_jobs
from ctxgc.models import Experiment, Job, Proof, Upload
from ctxgc.outages import log_outage

logger = logging.getLogger(__name__)

TASKS: dict[type[Model], str] = {
    Job: "ctxgc.summarize",
    Upload: "ctxgc.import_uploads",
    Experiment: "ctxgc.run_experiments",
    Proof: "ctxgc.run_proofs",
}

_thread = ThreadPoolExecutor(1, thread_name_prefix="ctxgc-sender")
_waiting: set[type[Model]] = set()


def send_work(sender: type[Model], **_: Any) -> None:
    """Receives `work_queued`. It covers all the work of that kind."""
    if sender is Job:
        send_jobs()
    else:
        _publish(TASKS[sender], [()])


def send_soon(kind: type[Model]) -> None:
    """As `send_work`, from a thread of its own, so that no write waits if Redis hangs."""
    if kind not in _waiting:  # a send that has yet to begin serves for this one too
        _waiting.add(kind)
        _thread.submit(_send_waiting, kind)


def send_jobs(most: int = 100) -> None:
    ids = take_unsent_jobs(most)
    for id in ids[_publish(TASKS[Job], [(id,) for id in ids]) :]:
        mark_unsent(id)


def _send_waiting(kind: type[Model]) -> None:
    _waiting.discard(kind)
    try:
        with closing(connection):
            send_work(kind)
    except Exception as error:
        if not log_outage(error):
            logger.exception("The broker was not told of new work, which waits for the scheduler")


def _publish(task: str, calls: list[tuple[int, ...]]) -> int:
    """How many of them the broker took."""
    taken = 0
    try:
        with app.connection_for_write() as broker:
            for arguments in calls:
                broker.ensure_connection(max_retries=0)
                app.send_task(task, arguments, connection=broker, ignore_result=True)
                taken += 1
    except OperationalError:
        logger.warning("The broker can't be reached; jobs wait until it can")
    return taken
