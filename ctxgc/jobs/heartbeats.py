"""Workers' heartbeats, and how many jobs are waiting."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from django.db import OperationalError
from django.db.models import Count, Min, Q
from django.utils import timezone

from ctxgc.models import Heartbeat, Job
from ctxgc.models.leased import ACTIVE_STATUSES

HEARTBEAT_INTERVAL = timedelta(seconds=15)


def record_heartbeat(worker: str) -> None:
    Heartbeat.objects.update_or_create(worker=worker, defaults={"seen": timezone.now()})


def delete_heartbeat(worker: str) -> None:
    with suppress(OperationalError):  # the heartbeat expires anyway
        Heartbeat.objects.filter(worker=worker).delete()


def worker_is_up() -> bool:
    return Heartbeat.objects.filter(seen__gte=timezone.now() - 4 * HEARTBEAT_INTERVAL).exists()


@dataclass(frozen=True, slots=True)
class Backlog:
    queued: int
    running: int
    wait: float  # seconds since the oldest queued job fell due


def job_backlog(project: str) -> Backlog:
    now, queued = timezone.now(), Q(status=Job.Status.QUEUED)
    sums = Job.objects.filter(status__in=ACTIVE_STATUSES, session__project=project).aggregate(
        queued=Count("id", filter=queued),
        running=Count("id", filter=~queued),
        due=Min("not_before", filter=queued),
    )
    wait = (now - (sums["due"] or now)).total_seconds()
    return Backlog(sums["queued"], sums["running"], max(0.0, wait))
