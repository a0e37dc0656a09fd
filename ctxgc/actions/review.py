"""Scheduled compression: a look at the sessions that are idle, or over a trigger with no job."""

import logging
from datetime import timedelta

from django.utils import timezone

from ctxgc.actions.actor import COLLECTOR
from ctxgc.actions.runs import Cause
from ctxgc.actions.summarizing.queueing import queue_if_allowed
from ctxgc.actions.writing import collect_if_due, run_plan, writing
from ctxgc.engine.heap import Heap
from ctxgc.engine.layout import measure
from ctxgc.engine.summaries import Landing, worth_compressing
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Coverage, Fate, State
from ctxgc.models import Run, Session
from ctxgc.outages import outage_behind
from ctxgc.queries.heap import heap_to_send
from ctxgc.queries.runs import last_payload_run

logger = logging.getLogger(__name__)

MOST_AT_ONCE = 200


def sweep_sessions() -> None:
    """Each write says when its session next needs a look, so the rest cost nothing."""
    due = Session.objects.filter(review_at__lte=timezone.now()).order_by("review_at")
    for id in list(due.values_list("id", flat=True)[:MOST_AT_ONCE]):
        try:
            review(id)
        except Exception as error:  # one session must not hold up the others
            if outage_behind(error):
                raise
            logger.exception("The sweep failed on session %s", id)
            Session.objects.filter(id=id).update(review_at=timezone.now() + timedelta(hours=1))


def review(session_id: str) -> None:
    with writing(session_id, touch=False) as session:
        session.review_at = None
        if not session.scheduled:
            return  # it has taken up an edit of its policy, as on any write, and that is all
        last = last_payload_run(session)
        if last and last.kind == Run.Kind.UNDO and last.at_message == session.message_count:
            return  # an undo stands until the next write
        collect_if_due(session)
        heap = heap_to_send(session)
        idle_at = session.appended + timedelta(minutes=heap.policy.idle_minutes)
        if heap.policy.idle_minutes and idle_at <= timezone.now():
            _compress(session, heap)
            return
        if heap.policy.idle_minutes:
            session.review_at = min(idle_at, session.review_at or idle_at)
        if heap.policy.enabled and session.summary_failures and _left_out(session):
            queue_if_allowed(session, Trigger.BUDGET)


def _compress(session: Session, heap: Heap) -> None:
    """The provider's cache has lapsed by now, so a run costs nothing."""
    policy, cause = heap.policy, Cause(Run.Kind.COLLECTION, COLLECTOR, trigger=Trigger.IDLE)
    worthwhile = worth_compressing(heap, measure(heap))
    waiting = heap.ready.version != heap.notes.summary.version
    if not policy.replaces and (worthwhile or waiting):
        run_plan(
            session, cause, force=worthwhile, landing=Landing.SHOW if waiting else None, queue=False
        )
    if policy.enabled and ((worthwhile and policy.replaces) or _left_out(session)):
        queue_if_allowed(session, Trigger.IDLE)


def _left_out(session: Session) -> bool:
    """Whether the sweep has taken out anything that no summary covers yet."""
    parts = session.parts.filter(coverage__in=(Coverage.NONE, Coverage.MEMORY), state=State.AUTO)
    return parts.filter(fate__in=(Fate.MASKED, Fate.COLLECTED)).exists()
