"""Background work on Celery: leases, retries, schedules and workers."""
