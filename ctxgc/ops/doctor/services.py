"""The broker, the workers, the scheduler, and the jobs that wait for them."""

from collections.abc import Iterator

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from ctxgc.jobs.heartbeats import worker_is_up
from ctxgc.jobs.leases import LeasedRow
from ctxgc.jobs.schedules import DEFAULT_SCHEDULES
from ctxgc.models import Experiment, Heartbeat, Proof, Purge, Upload
from ctxgc.models.leased import ACTIVE_STATUSES
from ctxgc.models.purge import key_check
from ctxgc.ops.alerts import STUCK_AFTER, AlertKind, alerts
from ctxgc.ops.doctor.findings import CheckResult, fault, ok, url_without_secrets, warning
from ctxgc.purge.vacuum import waiting_purges

PING_SECONDS = 3


def check_broker() -> Iterator[CheckResult]:
    if not settings.REDIS_URL:
        yield ok("none is needed: the worker runs inside `ctxgc serve`")
    elif cause := _broker_error():
        yield fault(
            f"Redis at {url_without_secrets(settings.REDIS_URL)} fails: {cause}",
            "Start Redis, or mend CTXGC_REDIS_URL. Appends and payloads work meanwhile.",
        )
    else:
        yield ok(f"Redis at {url_without_secrets(settings.REDIS_URL)}")


def _broker_error() -> str:
    """Redis's error, or "". Tries a write, since a replica or a full server still answers pings."""
    import redis  # slow to import, and most installations have none

    try:
        with redis.from_url(settings.REDIS_URL, socket_timeout=PING_SECONDS) as client:
            client.set("ctxgc.ops.doctor", "", ex=1)
    except (redis.RedisError, ValueError) as error:
        return str(error)
    return ""


def check_workers() -> Iterator[CheckResult]:
    """A heartbeat goes from the scheduler through the broker to a worker, and so tests them all."""
    if not settings.REDIS_URL:
        yield _embedded_worker()
    elif _broker_error():
        yield warning("not checked", "Mend the broker first.")
    elif not _ping_workers():
        yield fault("no worker answers", "Start `ctxgc worker`, with the same CTXGC_REDIS_URL.")
    elif not worker_is_up():
        yield fault(
            "a worker answers, but has had nothing from the scheduler for a minute",
            "Start `ctxgc beat`. It and the worker need the same database and Redis as this.",
        )
    else:
        yield ok("a worker answers, and has had a heartbeat within the last minute")


def _embedded_worker() -> CheckResult:
    if worker_is_up():
        return ok("the worker and the scheduler are running")
    if last := Heartbeat.objects.order_by("-seen").first():  # a clean stop removes it
        return fault(
            f"the worker or the scheduler died or hung at {last.seen:%Y-%m-%d %H:%M} UTC",
            "Restart `ctxgc serve`.",
        )
    return warning("ctxgc is not running, so no summaries are being made", "Start `ctxgc serve`.")


def _ping_workers() -> bool:
    from ctxgc.jobs.app import app  # Celery is slow to import

    return bool(app.control.ping(timeout=PING_SECONDS, limit=1))


def check_schedules() -> Iterator[CheckResult]:
    enabled = dict(PeriodicTask.objects.order_by("enabled").values_list("task", "enabled"))
    for task, (name, _) in DEFAULT_SCHEDULES.items():
        if task not in enabled:
            yield fault(f"“{name}” is missing", "Run `ctxgc migrate`, which adds it again.")
        elif not enabled[task]:
            yield warning(f"“{name}” is disabled", "Enable it in the admin, unless that is meant.")
    if all(map(enabled.get, DEFAULT_SCHEDULES)):
        yield ok("all enabled")


def check_jobs() -> Iterator[CheckResult]:
    problems = [*_summary_jobs(), *_stuck_uploads_and_experiments()]
    problems += [*_unfinished_purges(), *_bans_under_another_key()]
    yield from problems or [ok("none is stuck or failing")]


def _summary_jobs() -> Iterator[CheckResult]:
    kinds = {AlertKind.JOB_STUCK: fault, AlertKind.SUMMARY_FAILING: warning}
    for alert in alerts():
        for case in alert.cases if alert.problem in kinds else ():
            text = ": ".join(filter(None, (alert.problem.label.lower(), case.cause)))
            yield kinds[alert.problem](text, alert.problem.advice, case.session)


def _unfinished_purges() -> Iterator[CheckResult]:
    """Until a purge finishes, the text that it should destroy may still be stored."""
    stuck = _stuck_rows(Purge).filter(rows_cleared=None)
    unfinished = stuck | Purge.objects.filter(status=Purge.Status.FAILED)
    for purge in unfinished.order_by("id"):
        text = f"purge {purge.id} is unfinished: {purge.error or 'no worker has taken it up'}"
        yield fault(text, f"Run `ctxgc purge --resume {purge.id}`.")
    for purge in waiting_purges():
        text = f"purge {purge.id} is unfinished: it waits for the database to be rewritten"
        yield warning(text, purge.remains)


def _bans_under_another_key() -> Iterator[CheckResult]:
    others = Purge.objects.filter(lifted=None, bans__isnull=False).exclude(key_check=key_check())
    for id in others.order_by("id").values_list("id", flat=True).distinct():
        yield warning(
            f"purge {id} keeps nothing out, because it was made under another secret key",
            f"Set CTXGC_SECRET_KEY to that key, or purge again and run `ctxgc purge --lift {id}`.",
        )


def _stuck_uploads_and_experiments() -> Iterator[CheckResult]:
    advice = "Check the workers' log and the broker, or cancel them in the console."
    for name, stuck in (
        ("uploads", _stuck_rows(Upload)),
        ("experiments", _stuck_rows(Experiment)),
        ("proofs", _stuck_rows(Proof)),
    ):
        if count := stuck.count():
            yield fault(f"{name} that no worker has taken up: {count}", advice)


def _stuck_rows(model: type[LeasedRow]) -> QuerySet[LeasedRow]:
    """These jobs run one at a time, so one that is queued behind a running one is not stuck."""
    cutoff, active = (
        timezone.now() - STUCK_AFTER,
        model._default_manager.filter(status__in=ACTIVE_STATUSES),
    )
    if active.filter(status=model.Status.RUNNING, lease_until__gte=cutoff).exists():
        return active.none()
    return active.filter(Q(lease_until=None, created__lt=cutoff) | Q(lease_until__lt=cutoff))
