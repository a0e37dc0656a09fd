"""Work that waits in a table: imports, the lab's experiments, and purges.

Each also runs on a schedule, for what a broker lost or a worker left unfinished.
"""

import threading
from collections.abc import Callable

from ctxgc.actions.imports.uploads import import_next_upload
from ctxgc.actions.lab.trials import run_next_experiment
from ctxgc.actions.purge.work import run_next_purge
from ctxgc.models import Experiment, Upload
from ctxgc.tasks.app import app
from ctxgc.tasks.sending import TASKS

# One of each at a time, so that they leave threads and the database to everything else.
_importing, _experimenting, _purging = threading.Lock(), threading.Lock(), threading.Lock()


@app.task(name=TASKS[Upload])
def import_uploads() -> None:
    _drain(_importing, import_next_upload)


@app.task(name=TASKS[Experiment])
def run_experiments() -> None:
    _drain(_experimenting, run_next_experiment)


@app.task(name="ctxgc.run_purges")
def run_purges() -> None:
    _drain(_purging, run_next_purge)


def _drain(place: threading.Lock, work_on_next: Callable[[], bool]) -> None:
    if place.acquire(blocking=False):
        try:
            while work_on_next():
                pass
        finally:
            place.release()
