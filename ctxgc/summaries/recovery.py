"""Ends "Summary failing" once its cause may be gone. If it is not, the next try brings it back."""

from contextlib import suppress

from django.utils import timezone

from ctxgc.engine.triggers import Trigger
from ctxgc.errors import NotFound
from ctxgc.jobs.signals import signal_work_queued
from ctxgc.models import Job, Session
from ctxgc.models.leased import ACTIVE_STATUSES
from ctxgc.sessions.heap import policy_of
from ctxgc.sessions.writing import writing
from ctxgc.summaries.jobs import end_job
from ctxgc.summaries.queries import summary_is_failing
from ctxgc.summaries.queueing import queue_summary
from ctxgc.summaries.scheduled import has_unsummarized_parts


def forget_summary_failures(session: Session) -> None:
    """For a session that is locked. What was failing is tried again at once, if it is still on."""
    enabled, failed = policy_of(session).enabled, session.summary_failures
    session.summary_failures, session.paused_until = 0, None
    for job in session.jobs.filter(status__in=ACTIVE_STATUSES).exclude(error=""):
        if job.kind == Job.Kind.SUMMARY and not enabled and job.trigger != Trigger.MANUAL:
            end_job(session, job, Job.Status.CANCELLED)
        else:
            session.jobs.filter(id=job.id).update(error="", not_before=timezone.now(), sent=None)
            signal_work_queued(Job)
    if failed and enabled:
        session.review_at = timezone.now()
        if has_unsummarized_parts(session):
            queue_summary(session, Trigger.BUDGET)


def retry_summaries(session_id: str) -> None:
    with suppress(NotFound), writing(session_id, touch=False) as session:
        forget_summary_failures(session)


def retry_summaries_using(setting: str, name: str) -> None:
    """For every failing session whose `endpoint` or `preset` has this name."""
    for session in Session.objects.filter(summary_is_failing()).only("settings"):
        if getattr(policy_of(session), setting) == name:
            retry_summaries(session.id)
