"""What a collection would do."""

from ctxgc.engine.plan import Plan, make_plan
from ctxgc.models import Session
from ctxgc.queries.heap import heap_to_collect
from ctxgc.queries.payload import consistently


def preview(session_id: str, budget: int | None = None) -> tuple[Plan, int]:
    """The plan, and the version of the session for which a collection would do just that."""

    def read(session: Session) -> tuple[Plan, int]:
        session.budget = budget or session.budget
        return make_plan(heap_to_collect(session), force=True), session.version

    return consistently(session_id, read)
