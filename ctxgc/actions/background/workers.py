"""Record workers' heartbeats."""

from contextlib import suppress

from django.db import OperationalError
from django.utils import timezone

from ctxgc.models import Heartbeat


def record_heartbeat(worker: str) -> None:
    Heartbeat.objects.update_or_create(worker=worker, defaults={"seen": timezone.now()})


def delete_heartbeat(worker: str) -> None:
    with suppress(OperationalError):  # the heartbeat expires anyway
        Heartbeat.objects.filter(worker=worker).delete()
