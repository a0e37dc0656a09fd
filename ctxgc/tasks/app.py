"""The Celery application. `celery -A ctxgc.tasks.app` finds it here."""

import os

from celery import Celery
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ctxgc.settings")

app = Celery("ctxgc", include=["ctxgc.tasks.upkeep"])
app.conf.update(
    broker_url=settings.REDIS_URL or "memory://",
    broker_connection_retry_on_startup=True,
    task_default_queue="ctxgc",
    task_ignore_result=True,
    worker_hijack_root_logger=False,
    beat_scheduler="django_celery_beat.schedulers:DatabaseScheduler",
)
if not settings.REDIS_URL:
    # The in-memory broker is polled, and stalls for seconds at a time under a prefetch limit.
    app.conf.update(
        broker_transport_options={"polling_interval": 0.1}, worker_prefetch_multiplier=0
    )
