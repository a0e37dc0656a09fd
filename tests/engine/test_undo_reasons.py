from ctxgc.engine.stubs import as_collected
from ctxgc.engine.undo import plan_undo
from ctxgc.engine.values import Reason, State
from ctxgc.sessions.heap import heap_to_collect
from tests.build import assistant, user


def test_undo_gives_a_collected_part_back_to_the_summary_that_stood_for_it(new_session):
    session = new_session(user("Go."), assistant("One."), user("More."), assistant("Two."))
    heap = heap_to_collect(session).with_fates({2: as_collected(Reason.OUTRANKED)})
    earlier = {2: (State.AUTO, as_collected(Reason.SUMMARIZED))}
    plan = plan_undo(heap, earlier, heap.notes, 4, edited=False, reframed=False)
    assert [(c.after.id, c.after.placement.reason) for c in plan.changes] == [(2, "summarized")]
