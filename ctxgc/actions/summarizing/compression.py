"""The compression turn: a model is shown the index, and decides what to pin and what to prune."""

import threading
from dataclasses import replace

from ctxgc.actions.actor import Actor
from ctxgc.actions.background.leases import check_held
from ctxgc.actions.runs import Cause
from ctxgc.actions.summarizing import jobs
from ctxgc.actions.summarizing.calls import ask
from ctxgc.actions.summarizing.queueing import queue_compression
from ctxgc.actions.writing import log_event, run_with_withdrawal, writing
from ctxgc.engine.heap import Heap
from ctxgc.engine.keep.roots import find_roots
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import State
from ctxgc.errors import Refused
from ctxgc.llm.catalogue import find_model
from ctxgc.llm.compression import REPLY_TOKENS, STATE_TOOLS, choices_in, request_for
from ctxgc.llm.failures import Permanent
from ctxgc.llm.summarizers import window_of
from ctxgc.llm.tools import SetMessageState, SetPartState
from ctxgc.models import Job, Run, Session
from ctxgc.models.standing import ActorKind
from ctxgc.queries.endpoints import endpoint_for, target_for
from ctxgc.queries.heap import PRESENT, heap_to_send, policy_of
from ctxgc.queries.payload import next_payload

NEEDS_A_MODEL = "a compression turn needs a model: set CTXGC_SUMMARIZER_URL, or name an endpoint"
# The most of the budget that pins may take after a turn, so that a model can't make it overflow.
PINNED_SHARE = 0.5


def obstacle(session: Session) -> str:
    """Why the session can't have a turn, if it can't."""
    try:
        return "" if endpoint_for(policy_of(session)) else NEEDS_A_MODEL
    except Permanent as failure:
        return str(failure)


def request_compression(session_id: str, actor: Actor) -> Job:
    with writing(session_id) as session:
        if cause := obstacle(session):
            raise Refused(cause)
        return queue_compression(session, Trigger.MANUAL, actor)


def take_turn(job: Job, over: threading.Event) -> None:
    """All the model's choices are one run, so one undo takes them back."""
    heap = next_payload(job.session_id).heap
    if (endpoint := endpoint_for(heap.policy)) is None:
        raise Permanent(NEEDS_A_MODEL)
    target = replace(
        target_for(endpoint, heap.policy), tools=[tool.definition() for tool in STATE_TOOLS]
    )
    window = window_of(target, endpoint.window, heap.policy)
    messages = request_for(heap, find_model(target.model).meter, window)
    choices = choices_in(ask(endpoint, target, job, messages, min(REPLY_TOKENS, window // 4), over))
    with writing(job.session_id) as session:
        check_held(job)
        states, left = _allowed(session, heap_to_send(session), choices)
        note = "Compression turn" + (f"; {left} of its choices were not allowed" if left else "")
        actor, usage = Actor(target.model, ActorKind.AGENT), jobs.usage_of(job.calls.all())
        cause = Cause(Run.Kind.STATE, actor, note, trigger=Trigger(job.trigger), usage=usage)
        pruned = [id for id, state in states.items() if state is State.PRUNED]
        if not run_with_withdrawal(session, cause, pruned, states=states):
            log_event(session, replace(cause, note=f"{note}; nothing changed"))
        jobs.end_job(session, job, Job.Status.DONE)


def _allowed(
    session: Session, heap: Heap, choices: list[SetMessageState | SetPartState]
) -> tuple[dict[int, State], int]:
    """The states to set, and how many choices are left out.

    A model can't overrule an operator, prune a root, name what it was not shown or pin too much.
    As in `set_state`, a prune of several messages leaves their pins.
    """
    roots = find_roots(heap)
    kept = roots.request | roots.task | roots.newest
    kept |= {part.id for message, part in heap.walk() if message.role.instructs}
    theirs = session.parts.filter(fate__in=PRESENT, state_by_kind=ActorKind.OPERATOR).exclude(
        state=State.AUTO
    )
    operators = set(theirs.values_list("number", flat=True))
    pinned = {part.id for part in heap.parts.values() if part.state is State.PINNED}
    room = heap.limits.budget * PINNED_SHARE - sum(heap.parts[id].tokens for id in pinned)
    in_message = {message.id: [part.id for part in message.parts] for message in heap.messages}
    states: dict[int, State] = {}
    left = 0
    for choice in choices:
        state = State(choice.new_state)
        if isinstance(choice, SetPartState):
            ids = choice.part_ids
        else:
            ids = [id for message in choice.message_ids for id in in_message.get(message, [0])]
        in_bulk = isinstance(choice, SetMessageState) and len(set(choice.message_ids)) > 1
        spared = kept | pinned if in_bulk else kept
        for id in ids:
            group = heap.groups[heap.parts[id].group] if id in heap.parts else []
            members = {part.id for part in group}
            new = [part for part in group if states.get(part.id, part.state) is not state]
            cost = sum(part.tokens for part in new) if state is State.PINNED else 0
            if not group or (
                new
                and (
                    members & operators
                    or cost > room
                    or (state is State.PRUNED and members & spared)
                )
            ):
                left += 1
            elif new:
                room -= cost
                states |= dict.fromkeys(members, state)
    return states, left
