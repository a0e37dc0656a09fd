"""Taking a run back."""

from collections.abc import Mapping

from ctxgc.engine.heap import Heap, RunNotes
from ctxgc.engine.plan import Plan, plan_between
from ctxgc.engine.reasoning import drop_signed_reasoning, first_changed_message
from ctxgc.engine.states import apply_states, parts_out_of_state
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Placement, State


def plan_undo(
    heap: Heap,
    earlier: Mapping[int, tuple[State, Placement]],
    notes: RunNotes,
    at_message: int,
    *,
    edited: bool,
    reframed: bool,
) -> Plan:
    """Plan the undo of a run that took place after message `at_message`.

    In later messages, a result takes its call's restored state, and signed reasoning is dropped.
    `edited` means that the run was an edit, whose old text the heap already has back. `reframed`
    means that settings have changed the payload since, which invalidates all signed reasoning.
    """
    restored = (
        heap.with_states({id: state for id, (state, _) in earlier.items()})
        .with_restored_fates({id: placement for id, (_, placement) in earlier.items()})
        .with_notes(notes)
    )
    later_results = {
        part.id: restored.parts[part.group].state
        for message, part in restored.walk()
        if message.id > at_message and part.group in earlier and part.id not in earlier
    }
    restored = restored.with_states(later_results)
    settled = apply_states(restored).parts
    # A prune that is still in force stays so, even if it was this run that carried it out.
    groups = {part.group for part in parts_out_of_state(restored) if part.state is State.PRUNED}
    pruned = (part.id for group in groups for part in restored.groups[group])
    restored = restored.with_fates({id: settled[id].placement for id in (*later_results, *pruned)})
    if edited or first_changed_message(heap, restored) is not None:
        restored = drop_signed_reasoning(restored, since=0 if reframed else at_message + 1)
    return plan_between(heap, restored, Trigger.MANUAL, rewrites=True)
