"""Summary jobs, as a worker gets them."""

import threading

from ctxgc.jobs.app import SUMMARIES_AT_ONCE, app
from ctxgc.jobs.leases import mark_unsent
from ctxgc.jobs.sending import TASKS, send_jobs
from ctxgc.models import Job
from ctxgc.summaries import scheduled, working_dir
from ctxgc.summaries.work import run_job

_places = threading.BoundedSemaphore(SUMMARIES_AT_ONCE)


@app.task(name=TASKS[Job])
def summarize(job_id: int) -> None:
    if not _places.acquire(blocking=False):
        mark_unsent(job_id)
        return
    try:
        run_job(job_id)
    finally:
        _places.release()
    send_jobs(most=1)


@app.task(name="ctxgc.recover_jobs")
def recover_jobs() -> None:
    """Sends the jobs that are due for a retry, that a broker lost, or whose worker has died."""
    send_jobs()


sweep_sessions = app.task(name="ctxgc.sweep_sessions")(scheduled.sweep_sessions)
write_files = app.task(name="ctxgc.write_files")(working_dir.write_changed_files)
