"""Scheduled compression of sessions that are idle, or over a trigger with no job."""

import logging
from datetime import timedelta

from django.utils import timezone

from ctxgc.engine.heap import Heap
from ctxgc.engine.layout.build import measure_payload
from ctxgc.engine.summaries import SummaryMode, worth_compressing
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Coverage, Fate, State
from ctxgc.models import Run, Session
from ctxgc.outages import outage_cause
from ctxgc.sessions.actor import COLLECTOR
from ctxgc.sessions.claims import settle_failed_writes
from ctxgc.sessions.heap import heap_to_send
from ctxgc.sessions.log import last_payload_run
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.writing import collect_if_due, run_plan, writing
from ctxgc.summaries.queueing import queue_summary

logger = logging.getLogger(__name__)

MAX_SESSIONS_PER_SWEEP = 200


def sweep_sessions() -> None:
    """Review the sessions that are due. Writes set `review_at`, so the others cost nothing."""
    settle_failed_writes()
    due = Session.objects.filter(review_at__lte=timezone.now()).order_by("review_at")
    for id in list(due.values_list("id", flat=True)[:MAX_SESSIONS_PER_SWEEP]):
        try:
            review_session(id)
        except Exception as error:  # one session must not hold up the others
            if outage_cause(error):
                raise
            logger.exception("The sweep failed on session %s", id)
            Session.objects.filter(id=id).update(review_at=timezone.now() + timedelta(hours=1))


def review_session(session_id: str) -> None:
    with writing(session_id, touch=False) as session:
        session.review_at = None
        if not session.scheduled:
            return  # `writing` has applied any edit to its policy; nothing else to do
        last = last_payload_run(session)
        if last and last.kind == Run.Kind.UNDO and last.at_message == session.message_count:
            return  # don't redo what was just undone
        collect_if_due(session)
        heap = heap_to_send(session)
        idle_at = session.appended + timedelta(minutes=heap.policy.idle_minutes)
        if heap.policy.idle_minutes and idle_at <= timezone.now():
            _compress_idle(session, heap)
            return
        if heap.policy.idle_minutes:
            session.review_at = min(idle_at, session.review_at or idle_at)
        if heap.policy.enabled and session.summary_failures and has_unsummarized_parts(session):
            queue_summary(session, Trigger.BUDGET)


def _compress_idle(session: Session, heap: Heap) -> None:
    """The provider's prompt cache has expired by now, so a run costs nothing."""
    policy, cause = heap.policy, Cause(Run.Kind.COLLECTION, COLLECTOR, trigger=Trigger.IDLE)
    worthwhile = worth_compressing(heap, measure_payload(heap))
    waiting = heap.ready.version != heap.notes.summary.version
    if not policy.replaces_with_summary and (worthwhile or waiting):
        summary_mode = SummaryMode.SHOW if waiting else None
        run_plan(session, cause, force=worthwhile, summary_mode=summary_mode, queue=False)
    if policy.enabled and (
        (worthwhile and policy.replaces_with_summary) or has_unsummarized_parts(session)
    ):
        queue_summary(session, Trigger.IDLE)


def has_unsummarized_parts(session: Session) -> bool:
    """Whether any masked or collected part is not yet covered by a summary."""
    parts = session.parts.filter(coverage__in=(Coverage.NONE, Coverage.MEMORY), state=State.AUTO)
    return parts.filter(fate__in=(Fate.MASKED, Fate.COLLECTED)).exists()
