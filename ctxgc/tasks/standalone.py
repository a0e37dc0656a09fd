"""Celery's worker and scheduler as processes of their own, on Redis."""

import os
from typing import Any

from celery import signals

from ctxgc.actions.background.leases import is_stopping, stop_jobs
from ctxgc.actions.background.workers import delete_heartbeat
from ctxgc.tasks.app import THREADS, app
from ctxgc.tasks.upkeep import heartbeat, this_worker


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
