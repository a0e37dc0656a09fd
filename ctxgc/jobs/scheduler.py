import logging
import time
from typing import Any

from celery.beat import ScheduleEntry
from django.db import Error, connection
from django_celery_beat.schedulers import DatabaseScheduler

from ctxgc.jobs.heartbeats import HEARTBEAT_INTERVAL

logger = logging.getLogger(__name__)


class Scheduler(DatabaseScheduler):  # type: ignore[misc]
    """Its parent reads every schedule again now and then, and dies if the database is down."""

    _heartbeat_due = 0.0

    def tick(self, *args: Any, **options: Any) -> float:
        """The seconds until the next."""
        try:
            self._send_heartbeat()
            return float(super().tick(*args, **options))
        except Error as error:
            logger.warning("The schedules can't be read, so those last read stay: %s", error)
            connection.close()
            return 1

    def _send_heartbeat(self) -> None:
        """It has no schedule to edit, because `/healthz` and the alerts rely on its pace."""
        if (now := time.monotonic()) >= self._heartbeat_due:
            self._heartbeat_due = now + HEARTBEAT_INTERVAL.total_seconds()
            options = {"expires": 60}
            entry = ScheduleEntry("Heartbeat", "ctxgc.heartbeat", options=options, app=self.app)
            self.apply_entry(entry, producer=self.producer)
