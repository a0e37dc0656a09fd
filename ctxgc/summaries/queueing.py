"""Putting a job on the queue. Those that are automatic pass their kind's breaker here."""

from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from ctxgc.engine.triggers import Trigger
from ctxgc.jobs.signals import signal_work_queued
from ctxgc.models import Job, Session
from ctxgc.sessions.actor import COLLECTOR, Actor
from ctxgc.summaries.queries import active_job
from ctxgc.summaries.steps import flushes_remainder

# After a job has failed or been cancelled. For summaries it doubles with each failure.
FIRST_PAUSE = timedelta(minutes=15)


def queue_summary(session: Session, trigger: Trigger | None, *, swept: bool = False) -> None:
    """For a session that is locked. `swept` says that new material has just left the payload."""
    if trigger is None:
        return
    if session.paused:
        session.review_at = session.paused_until
    elif (job := active_job(session)) is None:
        queue_job(session, trigger, COLLECTOR)
    elif job.trigger != Trigger.MANUAL and (swept or job.status == Job.Status.QUEUED):
        session.jobs.filter(id=job.id).update(
            last_part=session.part_count,
            trigger=trigger if flushes_remainder(trigger) else job.trigger,
            requests=F("requests") + 1,
        )


def queue_job(session: Session, trigger: Trigger, actor: Actor, parts: range | None = None) -> Job:
    """A session has one job at a time, so a request while there is one widens that."""
    first, last = (parts[0], parts[-1]) if parts else (1, session.part_count)
    asked = {"trigger": trigger, "actor": actor.name, "actor_kind": actor.kind}
    if job := active_job(session):
        if job.trigger == Trigger.MANUAL:
            first, last = min(first, job.first_part), max(last, job.last_part)
        fresh = {
            "not_before": timezone.now(),
            "sent": None,
            "attempts": 0,
            "requests": F("requests") + 1,
        }
        session.jobs.filter(id=job.id).update(first_part=first, last_part=last, **asked, **fresh)
        job.refresh_from_db()
    else:
        job = Job.objects.create(session=session, first_part=first, last_part=last, **asked)
    signal_work_queued(Job)
    return job


def queue_compression(session: Session, trigger: Trigger, actor: Actor) -> Job:
    """For a session that is locked. A turn that is already waiting or under way serves.

    In place of an automatic one, so does the last if it has just failed or been cancelled.
    """
    if trigger is not Trigger.MANUAL:
        last = session.jobs.filter(kind=Job.Kind.COMPRESSION).order_by("id").last()
        paused = last and last.finished and last.finished + FIRST_PAUSE > timezone.now()
        if last and paused and last.status != Job.Status.DONE:
            return last
    job = active_job(session, Job.Kind.COMPRESSION) or Job.objects.create(
        session=session,
        kind=Job.Kind.COMPRESSION,
        trigger=trigger,
        actor=actor.name,
        actor_kind=actor.kind,
        last_part=session.part_count,
    )
    signal_work_queued(Job)
    return job
