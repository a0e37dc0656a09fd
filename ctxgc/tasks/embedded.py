"""Celery's worker and scheduler as threads of the server's own process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import beat
from celery.worker import state

from ctxgc.actions.background.announcing import work_queued
from ctxgc.actions.background.leases import stop_jobs
from ctxgc.actions.background.workers import delete_heartbeat
from ctxgc.tasks.app import THREADS, app
from ctxgc.tasks.sending import send_work
from ctxgc.tasks.upkeep import heartbeat, this_worker

STOP_WAIT_SECONDS = 5


@contextmanager
def running() -> Iterator[None]:
    delete_heartbeat(this_worker())  # the last run may have been killed moments ago
    worker: Any = app.WorkController(
        pool_cls="threads",
        concurrency=THREADS,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    thread = threading.Thread(target=worker.start, name="ctxgc-worker", daemon=True)
    # Embedded, beat ignores the configured scheduler and keeps a file in the working directory.
    scheduler: Any = beat.EmbeddedService(
        app, thread=True, max_interval=1, scheduler_cls=app.conf.beat_scheduler
    )
    thread.start()
    scheduler.start()
    heartbeat.delay()
    work_queued.connect(send_work)
    try:
        yield
    finally:
        work_queued.disconnect(send_work)
        state.should_stop = 0  # type: ignore[assignment]
        stop_jobs()
        scheduler.stop()
        thread.join(STOP_WAIT_SECONDS)
        delete_heartbeat(this_worker())
