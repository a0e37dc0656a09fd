"""The Celery application. `celery -A ctxgc.jobs.app` finds it here."""

import os
import ssl

from celery import Celery
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ctxgc.server.settings")
# Celery lets these overrule its configuration, and they are meant for some other application.
for _name in (
    "BROKER_URL",
    "BROKER_READ_URL",
    "BROKER_WRITE_URL",
    "RESULT_BACKEND",
    "CONFIG_MODULE",
    "LOADER",
):
    os.environ.pop(f"CELERY_{_name}", None)

# Summaries wait on a model, so threads serve them well. Two are kept for the scheduled tasks,
# and one each for imports, experiments, proofs and purges.
THREADS = 12
SUMMARIES_AT_ONCE = THREADS - 6

FEATURES = ("imports", "jobs", "lab", "ops", "purge", "summaries")

app = Celery("ctxgc", include=[f"ctxgc.{feature}.tasks" for feature in FEATURES])
app.conf.update(
    broker_url=settings.REDIS_URL or "memory://localhost/",
    # Left to itself it would take any certificate. The URL's own `ssl_` options come first.
    broker_use_ssl=settings.REDIS_URL.startswith("rediss:")
    and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,  # or a worker gives up on Redis within the hour
    task_default_queue="ctxgc",
    task_ignore_result=True,
    result_expires=None,
    # With the broker down a write must not wait: its job is a row, and is sent again later.
    task_publish_retry=False,
    broker_transport_options={
        "socket_connect_timeout": 1,
        "socket_timeout": 5,
        # With it, a worker dies if Redis goes while it holds a message (kombu 5.7). It only
        # brings back lost messages, which the jobs' rows do already.
        "ack_emulation": False,
    },
    worker_hijack_root_logger=False,
    beat_scheduler="ctxgc.jobs.scheduler:Scheduler",
)
if not settings.REDIS_URL:
    # The in-memory broker is polled, and stalls for seconds at a time under a prefetch limit.
    app.conf.update(
        broker_transport_options={"polling_interval": 0.1}, worker_prefetch_multiplier=0
    )
