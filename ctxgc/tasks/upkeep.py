"""Tasks that the scheduler sends."""

import socket

from ctxgc.actions.workers import note_alive
from ctxgc.queries.workers import HEARTBEAT_EVERY
from ctxgc.tasks.app import app


def this_worker() -> str:
    return socket.gethostname()


@app.task(name="ctxgc.heartbeat")
def heartbeat() -> None:
    """Shows that scheduler, broker and worker are all doing their part."""
    note_alive(this_worker())


app.conf.beat_schedule = {
    "Heartbeat": {"task": heartbeat.name, "schedule": HEARTBEAT_EVERY.total_seconds()},
}
