import logging
from typing import Any

from django.db import Error, connection
from django_celery_beat.schedulers import DatabaseScheduler

logger = logging.getLogger(__name__)


class Scheduler(DatabaseScheduler):  # type: ignore[misc]
    """Its parent reads every schedule again now and then, and dies if the database is down."""

    def tick(self, *args: Any, **options: Any) -> float:
        """The seconds until the next."""
        try:
            return float(super().tick(*args, **options))
        except Error as error:
            logger.warning("The schedules can't be read, so those last read stay: %s", error)
            connection.close()
            return 1
