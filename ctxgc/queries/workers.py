"""Whether background work is being done."""

from datetime import timedelta

from django.utils import timezone

from ctxgc.models import Heartbeat

HEARTBEAT_EVERY = timedelta(seconds=15)


def worker_is_up() -> bool:
    return Heartbeat.objects.filter(seen__gte=timezone.now() - 4 * HEARTBEAT_EVERY).exists()
