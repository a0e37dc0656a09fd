"""Plan a collection without applying it."""

from ctxgc.engine.plan import Plan, make_plan
from ctxgc.models import Session
from ctxgc.queries.heap import heap_to_collect
from ctxgc.queries.payload import read_consistently


def plan_collection(session_id: str, budget: int | None = None) -> tuple[Plan, int]:
    """The plan, and the session version for which it is valid."""

    def read(session: Session) -> tuple[Plan, int]:
        session.budget = budget or session.budget
        return make_plan(heap_to_collect(session), force=True), session.version

    return read_consistently(session_id, read)
