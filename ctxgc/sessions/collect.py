"""Collecting on request, and previewing it."""

from dataclasses import replace

from ctxgc.engine.limits import validate_budget
from ctxgc.engine.plan import Plan, make_plan
from ctxgc.errors import Refused
from ctxgc.models import Run, Session
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.heap import heap_to_collect
from ctxgc.sessions.payload import read_consistently
from ctxgc.sessions.payload_index import sized_as_sent
from ctxgc.sessions.runs import Cause
from ctxgc.sessions.settings_log import settings_changed_since, settings_of
from ctxgc.sessions.writing import run_plan, writing


class MovedOn(Refused):
    def __init__(self, version: int) -> None:
        super().__init__("the session has moved on since that preview")
        self.version = version


def collect(
    session_id: str, actor: Actor, *, budget: int | None = None, previewed: int | None = None
) -> Run | None:
    """Collects down to the low-water mark; None, and no write, if nothing changes.

    `budget` is stored on the session, as part of the run. `previewed` is the version that a preview
    was made from.
    """
    with writing(session_id, touch=False) as session:
        if previewed is not None and previewed != session.version:
            raise MovedOn(session.version)
        before = settings_of(session)
        if budget is not None:
            session.budget = validate_budget(budget)
        cause = Cause(
            Run.Kind.COLLECTION, actor, settings_changed=settings_changed_since(before, session)
        )
        return run_plan(session, cause, force=True)


def collection_after(session: Session, run_count: int, actor: Actor) -> Run | None:
    """The run after a preview, if this actor collected in it, and no message has come since."""
    run = session.runs.filter(number=run_count + 1, actor=actor.name, undone_by=None).first()
    applied = run and (run.kind == Run.Kind.COLLECTION or "budget" in run.settings_changed)
    return run if run and applied and run.at_message == session.message_count else None


def plan_collection(session_id: str, budget: int | None = None) -> tuple[Plan, int]:
    """The plan, and the session version for which it is valid."""

    def read(session: Session) -> tuple[Plan, int]:
        session.budget = budget or session.budget
        plan = make_plan(heap_to_collect(session), force=True)
        before = sized_as_sent(session, plan.heap, plan.before)
        after = sized_as_sent(session, plan.heap, plan.after, None if plan.empty else plan)
        return replace(plan, before=before, after=after), session.version

    return read_consistently(session_id, read)
