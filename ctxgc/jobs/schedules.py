"""The periodic tasks. Their schedules are database rows, which an admin may edit."""

from django_celery_beat.models import IntervalSchedule, PeriodicTask

# Task -> (its name in the admin, seconds between runs).
DEFAULT_SCHEDULES = {
    "ctxgc.recover_jobs": ("Start due jobs and recover expired leases", 3),
    "ctxgc.sweep_sessions": ("Compress sessions that are idle or over a trigger", 60),
    "ctxgc.import_uploads": ("Resume imports that were left unfinished", 10),
    "ctxgc.run_experiments": ("Resume the lab's experiments that were left unfinished", 10),
    "ctxgc.run_proofs": ("Resume the lab's proofs that were left unfinished", 10),
    "ctxgc.run_purges": ("Go on with purges that are unfinished", 5),
    "ctxgc.expire_sessions": ("Purge sessions that are older than CTXGC_RETENTION_DAYS", 3_600),
    "ctxgc.delete_old_rows": ("Delete old requests, idempotency keys, calls and jobs", 3_600),
    "ctxgc.notify": ("Tell CTXGC_WEBHOOK_URL which sessions need attention", 30),
    "ctxgc.write_files": ("Write summary.md and history.md", 15),
}


def install_schedules() -> None:
    """Create missing schedules. A deleted one comes back, so disable it to stop it."""
    PeriodicTask.objects.filter(task="ctxgc.heartbeat").delete()  # the scheduler sends it itself
    for task, (name, seconds) in DEFAULT_SCHEDULES.items():
        if not PeriodicTask.objects.filter(task=task).exists():
            every = IntervalSchedule.objects.create(every=seconds, period=IntervalSchedule.SECONDS)
            # With an expiry, messages that pile up while no worker is running are discarded.
            PeriodicTask.objects.create(name=name, task=task, interval=every, expire_seconds=60)
