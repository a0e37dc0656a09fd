"""Tasks that the scheduler sends. `actions/background/schedules.py` says how often."""

import socket

from ctxgc.actions import review, webhook, working_dir
from ctxgc.actions.background.workers import record_heartbeat
from ctxgc.actions.purge import retention
from ctxgc.tasks.app import app


def this_worker() -> str:
    return socket.gethostname()


@app.task(name="ctxgc.heartbeat")
def heartbeat() -> None:
    """Shows that scheduler, broker and worker are all doing their part."""
    record_heartbeat(this_worker())


@app.task(name="ctxgc.sweep_sessions")
def sweep_sessions() -> None:
    review.sweep_sessions()


@app.task(name="ctxgc.expire_sessions")
def expire_sessions() -> None:
    retention.expire_sessions()


@app.task(name="ctxgc.notify")
def notify() -> None:
    webhook.notify()


@app.task(name="ctxgc.write_files")
def write_files() -> None:
    working_dir.write_changed_files()
