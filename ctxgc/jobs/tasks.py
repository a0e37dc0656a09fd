"""The worker's heartbeat. Each feature has its own `tasks.py`; `schedules.py` says how often."""

import socket
import threading
from collections.abc import Callable

from celery import Task

from ctxgc.jobs.app import app
from ctxgc.jobs.heartbeats import record_heartbeat


def this_worker() -> str:
    return socket.gethostname()


@app.task(name="ctxgc.heartbeat")
def heartbeat() -> None:
    """Shows that scheduler, broker and worker are all doing their part."""
    record_heartbeat(this_worker())


def queue_task(name: str, work_on_next: Callable[[], bool]) -> "Task[[], None]":
    """A task that works through the rows waiting in a table, until `work_on_next` is false.

    Only one runs at a time, which leaves threads and the database to everything else.
    """
    running = threading.Lock()

    @app.task(name=name)
    def drain() -> None:
        if running.acquire(blocking=False):
            try:
                while work_on_next():
                    pass
            finally:
                running.release()

    return drain
