"""Clearing the CwGC log. Nothing is deleted, so undo and earlier payloads still work."""

from django.db import transaction
from django.db.models import Sum

from ctxgc.actions.actor import Actor
from ctxgc.errors import Refused
from ctxgc.models import Clearing
from ctxgc.models.standing import ActorKind
from ctxgc.queries.log import RunFilter, matching_runs
from ctxgc.queries.lookups import get_session

ALL_RUNS = RunFilter()


@transaction.atomic
def clear_log(session_id: str | None, actor: Actor, filters: RunFilter = ALL_RUNS) -> Clearing:
    """Hide the matching runs' records, in one session or, given None, in all.

    An operator hides them from the console and the agent; an agent only from itself.
    """
    by_agent = actor.kind is ActorKind.AGENT
    if by_agent and session_id is None:
        raise Refused("an agent can clear only its own session's log")
    session = None if session_id is None else get_session(session_id)
    runs = matching_runs(session, filters).filter(clearing=None)
    if by_agent:
        runs = runs.filter(hidden_from_agent=False)
    clearing = Clearing(session=session, actor=actor.name, actor_kind=actor.kind)
    if newest := runs.order_by("-id").values_list("id", flat=True).first():
        runs = runs.filter(id__lte=newest)  # so that the counts match the runs that are hidden
        clearing.record_count = runs.aggregate(n=Sum("record_count", default=0))["n"]
        clearing.run_count = runs.count()
        clearing.save()
        runs.update(hidden_from_agent=True, clearing=None if by_agent else clearing)
    return clearing
