"""Tasks that the scheduler sends. `actions/schedules.py` says how often."""

import socket

from ctxgc.actions import files, review, webhook
from ctxgc.actions.purge import retention
from ctxgc.actions.workers import note_alive
from ctxgc.tasks.app import app


def this_worker() -> str:
    return socket.gethostname()


@app.task(name="ctxgc.heartbeat")
def heartbeat() -> None:
    """Shows that scheduler, broker and worker are all doing their part."""
    note_alive(this_worker())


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
    files.write_changed_files()
