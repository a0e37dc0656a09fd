from typing import Any

from ctxgc.management import base


class Command(base.Command):
    help = "Run a Celery worker (with CTXGC_REDIS_URL)"

    def handle(self, **_: Any) -> None:
        base.require_redis()
        from ctxgc.jobs import worker  # Celery is slow to import

        worker.run_worker()
