"""The compression turn: a model is shown the index, and decides what to pin and what to prune."""

import threading
from dataclasses import replace

from ctxgc.actions.actor import Actor
from ctxgc.actions.background.leases import renew_lease
from ctxgc.actions.runs import Cause
from ctxgc.actions.summarizing import jobs
from ctxgc.actions.summarizing.calls import call_model
from ctxgc.actions.summarizing.queueing import queue_compression
from ctxgc.actions.writing import log_event, run_with_withdrawal, writing
from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.roots import find_roots
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import State
from ctxgc.errors import Refused
from ctxgc.llm.catalogue import find_model
from ctxgc.llm.compression import REPLY_TOKENS, STATE_TOOLS, compression_prompt, read_state_calls
from ctxgc.llm.failures import PermanentFailure
from ctxgc.llm.summarizers import summarizer_window_for
from ctxgc.llm.tools import SetMessageState, SetPartState
from ctxgc.models import Job, Run, Session
from ctxgc.models.standing import ActorKind
from ctxgc.queries.endpoints import endpoint_for, target_for
from ctxgc.queries.heap import PRESENT_FATES, heap_to_send, policy_of
from ctxgc.queries.payload import next_payload

NEEDS_A_MODEL = "a compression turn needs a model: set CTXGC_SUMMARIZER_URL, or name an endpoint"
# The largest share of the budget that a model may pin, so that it can't cause an overflow.
MAX_PINNED_SHARE = 0.5


def compression_unavailable_reason(session: Session) -> str:
    """Why the session can't have a compression turn, or "" if it can."""
    try:
        return "" if endpoint_for(policy_of(session)) else NEEDS_A_MODEL
    except PermanentFailure as failure:
        return str(failure)


def request_compression(session_id: str, actor: Actor) -> Job:
    with writing(session_id) as session:
        if cause := compression_unavailable_reason(session):
            raise Refused(cause)
        return queue_compression(session, Trigger.MANUAL, actor)


def run_compression_turn(job: Job, stop: threading.Event) -> None:
    """Ask the model, and apply all its choices as one run, so that one undo reverts them."""
    heap = next_payload(job.session_id).heap
    if (endpoint := endpoint_for(heap.policy)) is None:
        raise PermanentFailure(NEEDS_A_MODEL)
    tools = [tool.definition() for tool in STATE_TOOLS]
    target = replace(target_for(endpoint, heap.policy), tools=tools)
    window = summarizer_window_for(target, endpoint.window, heap.policy)
    messages = compression_prompt(heap, find_model(target.model).meter, window)
    choices = read_state_calls(
        call_model(endpoint, target, job, messages, min(REPLY_TOKENS, window // 4), stop)
    )
    with writing(job.session_id) as session:
        renew_lease(job)
        states, rejected = _allowed_states(session, heap_to_send(session), choices)
        note = "Compression turn"
        if rejected:
            note += f"; {rejected} of its choices were not allowed"
        actor, usage = Actor(target.model, ActorKind.AGENT), jobs.usage_of(job.calls.all())
        cause = Cause(Run.Kind.STATE, actor, note, trigger=Trigger(job.trigger), usage=usage)
        pruned = [id for id, state in states.items() if state is State.PRUNED]
        if not run_with_withdrawal(session, cause, pruned, states=states):
            log_event(session, replace(cause, note=f"{note}; nothing changed"))
        jobs.end_job(session, job, Job.Status.DONE)


def _allowed_states(
    session: Session, heap: Heap, choices: list[SetMessageState | SetPartState]
) -> tuple[dict[int, State], int]:
    """Return the states to set, and how many choices were rejected.

    A model can't overrule an operator, prune a root, name a part that it was not shown or pin too
    much. As in `set_state`, pruning several messages at once skips their pinned parts.
    """
    roots = find_roots(heap)
    kept = roots.request | roots.task | roots.newest
    kept |= {part.id for message, part in heap.walk() if message.role.is_system}
    rows = session.parts.filter(fate__in=PRESENT_FATES, state_by_kind=ActorKind.OPERATOR)
    set_by_operator = set(rows.exclude(state=State.AUTO).values_list("number", flat=True))
    pinned = {part.id for part in heap.parts.values() if part.state is State.PINNED}
    room = heap.limits.budget * MAX_PINNED_SHARE - sum(heap.parts[id].tokens for id in pinned)
    in_message = {message.id: [part.id for part in message.parts] for message in heap.messages}
    states: dict[int, State] = {}
    rejected = 0
    for choice in choices:
        state = State(choice.new_state)
        if isinstance(choice, SetPartState):
            ids = choice.part_ids
        else:
            ids = [id for message in choice.message_ids for id in in_message.get(message, [0])]
        in_bulk = isinstance(choice, SetMessageState) and len(set(choice.message_ids)) > 1
        unprunable = kept | pinned if in_bulk else kept
        for id in ids:
            group = heap.groups[heap.parts[id].group] if id in heap.parts else []
            members = {part.id for part in group}
            new = [part for part in group if states.get(part.id, part.state) is not state]
            cost = sum(part.tokens for part in new) if state is State.PINNED else 0
            protected = members & set_by_operator or (
                state is State.PRUNED and members & unprunable
            )
            if not group or (new and (protected or cost > room)):
                rejected += 1
            elif new:
                room -= cost
                states |= dict.fromkeys(members, state)
    return states, rejected
