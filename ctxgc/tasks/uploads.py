"""Importing the files that the console was given."""

import threading
from contextlib import suppress
from typing import Any

from kombu.exceptions import OperationalError

from ctxgc.actions.uploads import import_next_upload
from ctxgc.tasks.app import app

# One at a time, so that imports leave threads and the database to everything else.
_place = threading.Lock()


@app.task(name="ctxgc.import_uploads")
def import_uploads() -> None:
    """Also runs on a schedule, for what a broker lost or a worker left unfinished."""
    if _place.acquire(blocking=False):
        try:
            while import_next_upload():
                pass
        finally:
            _place.release()


def send_uploads(**_: Any) -> None:
    """The receiver of `upload_queued`."""
    with suppress(OperationalError), app.connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)
        app.send_task(import_uploads.name, connection=connection, ignore_result=True)
