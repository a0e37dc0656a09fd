"""Taking a run back."""

from collections.abc import Mapping

from ctxgc.engine.heap import Heap, Notes
from ctxgc.engine.plan import Plan, plan_between
from ctxgc.engine.reasoning import drop_signed, first_change
from ctxgc.engine.states import settle, unsettled
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Placement, State


def plan_undo(
    heap: Heap,
    earlier: Mapping[int, tuple[State, Placement]],
    notes: Notes,
    at_message: int,
    *,
    edited: bool,
    reframed: bool,
) -> Plan:
    """Restores what stood before a run that took place after message `at_message`.

    Of what was appended since, a result follows its call's state, and signed reasoning goes.
    `edited` says that the run was an edit, whose text the heap already has back.
    If settings have `reframed` the payload since, no signed reasoning is valid in it any more.
    """
    restored = (
        heap.stating({id: state for id, (state, _) in earlier.items()})
        .restoring({id: placement for id, (_, placement) in earlier.items()})
        .noting(notes)
    )
    followers = {
        part.id: restored.parts[part.group].state
        for message, part in restored.walk()
        if message.id > at_message and part.group in earlier and part.id not in earlier
    }
    restored = restored.stating(followers)
    settled = settle(restored).parts
    # A prune that is still in force stays so, even if it was this run that carried it out.
    groups = {part.group for part in unsettled(restored) if part.state is State.PRUNED}
    pruned = (part.id for group in groups for part in restored.groups[group])
    restored = restored.placing({id: settled[id].placement for id in (*followers, *pruned)})
    if edited or first_change(heap, restored) is not None:
        restored = drop_signed(restored, since=0 if reframed else at_message + 1)
    return plan_between(heap, restored, Trigger.MANUAL, rewrites=True)
