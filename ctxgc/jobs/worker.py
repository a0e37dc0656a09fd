"""Celery's worker and scheduler: as threads of the server, or as processes on Redis."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import beat, signals
from celery.worker import state

from ctxgc.jobs.app import THREADS, app
from ctxgc.jobs.heartbeats import delete_heartbeat
from ctxgc.jobs.leases import is_stopping, stop_jobs
from ctxgc.jobs.sending import send_work
from ctxgc.jobs.signals import work_queued
from ctxgc.jobs.tasks import heartbeat, this_worker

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


def run_worker() -> None:
    signals.worker_ready.connect(_announce)
    signals.worker_shutting_down.connect(_stop)
    options = [f"--concurrency={THREADS}", f"--hostname=ctxgc-{os.getpid()}@%h", "--pool=threads"]
    try:
        app.start(["--quiet", "worker", *options, "--without-gossip", "--without-mingle"])
    finally:
        delete_heartbeat(this_worker())
    if not is_stopping():  # Celery's status is lost, and a service manager goes by it
        raise SystemExit("ctxgc: the worker stopped on the error above")


def run_beat() -> None:
    app.start(["--quiet", "beat", "--max-interval=1"])


def _announce(**_: Any) -> None:
    heartbeat.delay()


def _stop(**_: Any) -> None:
    stop_jobs()
