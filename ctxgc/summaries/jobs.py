"""Request, cancel, finish, retry and fail summary jobs."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet, Sum
from django.utils import timezone

from ctxgc.engine.summaries import SummaryMode
from ctxgc.engine.triggers import Trigger
from ctxgc.errors import BadInput, Refused
from ctxgc.jobs.leases import if_leased, renew_lease
from ctxgc.llm.failures import ModelFailure
from ctxgc.models import Call, Job, Run, Session
from ctxgc.models.part_status import ActorKind
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.coverage import make_newest
from ctxgc.sessions.heap import policy_of
from ctxgc.sessions.lookups import find_parts
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.writing import collect_if_due, log_event, run_plan, writing
from ctxgc.summaries.queries import active_job
from ctxgc.summaries.queueing import FIRST_PAUSE, queue_job

FIRST_RETRY_DELAY = timedelta(seconds=10)  # then three times as long, each time
MAX_PAUSE = timedelta(hours=6)


def request_summary(
    session_id: str, actor: Actor, *, messages: tuple[int, int] | None = None, rebuild: bool = False
) -> Job:
    """Queues a summary of all but the roots, or of a range of messages, under any policy.

    `rebuild` starts again from the originals. The payload keeps its summary until that has worked.
    """
    with writing(session_id) as session:
        parts = None
        if messages:
            if rebuild or messages[0] > messages[1]:
                raise BadInput("give a range from an earlier to a later message, or rebuild it all")
            ends = find_parts(session, message_ids=messages)
            parts = range(min(ends), max(ends) + 1)
        job = queue_job(session, Trigger.MANUAL, actor, parts)
        if rebuild and session.summary:
            if not session.rebuilding:
                session.jobs.filter(id=job.id).update(rebuilds=session.summary.number)
            session.rebuilding = True
            make_newest(session, None)
    return job


def cancel(session_id: str, actor: Actor) -> Job:
    """Committed batches are kept. A model call in flight is not waited for."""
    with writing(session_id) as session:
        if (job := active_job(session) or active_job(session, Job.Kind.COMPRESSION)) is None:
            raise Refused("no summary is being made")
        end_job(session, job, Job.Status.CANCELLED)
        if job.kind == Job.Kind.SUMMARY:
            # Without a pause, the trigger would start the job again at the next message.
            session.paused_until = session.review_at = timezone.now() + FIRST_PAUSE
        note = _log_note(job, "Cancelled")
        log_event(session, Cause(Run.Kind.SUMMARY, actor, note, usage=usage_of(job.calls.all())))
    return job


def may_call_model(session: Session, job: Job) -> bool:
    """Observe mode costs nothing, unless someone asks for a summary or a compression turn."""
    return job.trigger == Trigger.MANUAL or not session.observed


def cancel_if_disallowed(job: Job) -> bool:
    """Cancel an automatic job that the session's current settings no longer allow."""
    with writing(job.session_id, touch=False) as session:
        renew_lease(job)
        current = if_leased(job).get()
        unwanted = (current.trigger == Trigger.IDLE and not session.scheduled) or (
            job.kind == Job.Kind.COMPRESSION and not may_call_model(session, current)
        )
        if unwanted:
            end_job(session, current, Job.Status.CANCELLED)
    return unwanted


def finish(job: Job) -> bool:
    """End the job and apply its summary if due. False if it got a new request meanwhile."""
    with writing(job.session_id) as session:
        renew_lease(job)
        requests, job = job.requests, if_leased(job).get()
        if job.requests != requests:
            return False
        rebuilt = job.rebuilds if session.rebuilding and session.summary else None
        session.rebuilding = session.rebuilding and rebuilt is None
        end_job(session, job, Job.Status.DONE)
        session.summary_failures, session.paused_until = 0, None
        summary = session.summary
        version = f"Version {summary.number}" if summary and summary.created >= job.created else ""
        cause = _cause(job, Run.Kind.SUMMARY, version, usage_of(job.calls.all()))
        if (
            not _apply_summary(session, job, replace(cause, summary_before=rebuilt))
            and job.batches_done
        ):
            note = f"{version} is ready to enter the payload" if version else "Memories were made"
            log_event(session, replace(cause, note=note))
        if not job.batches_done and job.trigger != Trigger.MANUAL:
            job.delete()
    return True


def _apply_summary(session: Session, job: Job, cause: Cause) -> Run | None:
    """Put the summary in the payload. Under `tracing`, an automatic one waits for a collection."""
    may_queue = job.batches_done > 0  # a job that did nothing must not queue another
    if session.summary and job.trigger in (Trigger.MANUAL, Trigger.IDLE):
        summary_mode = SummaryMode.REPLACE if job.trigger == Trigger.MANUAL else SummaryMode.SHOW
        return run_plan(session, cause, summary_mode=summary_mode, queue=may_queue)
    if policy_of(session).replaces_with_summary:
        return collect_if_due(session, cause=cause, queue=may_queue)
    return None


def _log_note(job: Job, note: str) -> str:
    """Prefix the note with the job's kind, unless it is a summary, which the log assumes."""
    return note if job.kind == Job.Kind.SUMMARY else f"{job.get_kind_display()}. {note}"


def _cause(job: Job, kind: Run.Kind, note: str, usage: dict[str, Any]) -> Cause:
    actor = Actor(job.actor, ActorKind(job.actor_kind))
    return Cause(kind, actor, note, trigger=Trigger(job.trigger), usage=usage)


def fail(job: Job, cause: str) -> None:
    """End the job as failed, and pause automatic summaries with exponential backoff."""
    with writing(job.session_id) as session:
        renew_lease(job)
        current = if_leased(job).get()
        if_leased(job).update(error=cause)
        end_job(session, current, Job.Status.FAILED)
        if job.kind == Job.Kind.SUMMARY:
            pause = min(FIRST_PAUSE * 2 ** min(session.summary_failures, 10), MAX_PAUSE)
            session.summary_failures += 1
            session.paused_until = session.review_at = timezone.now() + pause
        note = _log_note(job, f"Attempt {current.attempts}, the last: {cause}")
        log_event(session, _cause(current, Run.Kind.FAILURE, note, usage_of(job.calls.all())))


def retry_later(job: Job, pace: float, failure: ModelFailure) -> None:
    with writing(job.session_id) as session:
        renew_lease(job)
        current = if_leased(job).get()
        backoff = FIRST_RETRY_DELAY * 3 ** (current.attempts - 1) * pace
        due = timezone.now() + max(backoff, timedelta(seconds=failure.wait))
        if_leased(job).update(status=Job.Status.QUEUED, not_before=due, error=str(failure))
        note = _log_note(job, f"Attempt {current.attempts}: {failure}")
        log_event(session, _cause(current, Run.Kind.FAILURE, note, {}))


def usage_of(calls: QuerySet[Call]) -> dict[str, Any]:
    return calls.aggregate(
        input_tokens=Sum("input_tokens", default=0),
        output_tokens=Sum("output_tokens", default=0),
        cost=Sum("cost"),
    )


def end_job(session: Session, job: Job, status: Job.Status) -> None:
    session.jobs.filter(id=job.id).update(status=status, finished=timezone.now())
    if session.rebuilding and job.kind == Job.Kind.SUMMARY:
        # The rebuild did not finish, so go back to the earlier summary.
        session.rebuilding = False
        earlier = session.summaries.filter(number=job.rebuilds or 0, stale=False).first()
        make_newest(session, earlier)
