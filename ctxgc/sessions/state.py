"""Pinning, pruning and releasing."""

from collections.abc import Collection
from dataclasses import dataclass

from ctxgc.engine.plain_text import pluralize
from ctxgc.engine.plan import make_plan
from ctxgc.engine.values import Fate, State
from ctxgc.errors import BadInput, Refused
from ctxgc.models import Run, Session
from ctxgc.models.part_status import ActorKind
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.heap import heap_to_collect
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.lookups import (
    batches,
    find_parts,
    get_session,
    pinned_among,
    recalled_copies,
    without_replaced,
)
from ctxgc.sessions.payload import read_consistently
from ctxgc.sessions.payload_index import sized_as_sent
from ctxgc.sessions.runs import Cause, authorship
from ctxgc.sessions.writing import run_with_withdrawal, writing


def set_state(
    session_id: str,
    state: State,
    actor: Actor,
    *,
    message_ids: Collection[int] = (),
    part_ids: Collection[int] = (),
    note: str = "",
    in_bulk: bool = False,
) -> Run | None:
    """Sets the state of these parts and their groups. None if nothing had to change.

    A prune removes only the pins that it names: by part id, or as its one message. It leaves those
    in several messages, and any in a selection that was made `in_bulk`, such as a range.
    """
    if not message_ids and not part_ids:
        raise BadInput("name at least one message or part")
    with writing(session_id, touch=False) as session:
        note = hooks.screen(session.id).scrub_label(note)
        ids = find_parts(session, message_ids, part_ids)
        if state is not State.PRUNED:
            ids = without_replaced(session, ids)
        if state is State.PRUNED and (in_bulk or len(set(message_ids)) > 1):
            named = set() if in_bulk else find_parts(session, part_ids=part_ids)
            ids -= pinned_among(session_id, ids - named)
        if state is State.PRUNED:
            ids |= find_parts(session, part_ids=recalled_copies(session, ids))
        if actor.kind is ActorKind.AGENT:
            _defer_to_operators(session, ids, state)
        elif state is not State.AUTO:
            for batch in batches(ids):  # an operator who confirms a choice, or explains it, owns it
                chosen = session.parts.filter(number__in=batch, state=state)
                chosen = chosen if note else chosen.filter(state_by_kind=ActorKind.AGENT)
                session.version += bool(chosen.update(**authorship(actor, note)))
        cause, pruned = Cause(Run.Kind.STATE, actor, note), ids if state is State.PRUNED else ()
        return run_with_withdrawal(session, cause, pruned, states=dict.fromkeys(ids, state))


@dataclass(frozen=True, slots=True)
class PinOverBudget:
    session: Session
    before: int
    after: int
    budget: int


def pin_over_budget(
    session_id: str, message_ids: Collection[int] = (), part_ids: Collection[int] = ()
) -> PinOverBudget | None:
    """The sizes, if this pin would grow the payload and leave it over budget. Changes nothing."""

    def read(session: Session) -> PinOverBudget | None:
        ids = without_replaced(session, find_parts(session, message_ids, part_ids))
        absent = session.parts.exclude(fate=Fate.LIVE)
        if not any(absent.filter(number__in=batch).exists() for batch in batches(ids)):
            return None
        plan = make_plan(heap_to_collect(session, ids), new_states=dict.fromkeys(ids, State.PINNED))
        after = sized_as_sent(session, plan.heap, plan.after, plan).tokens
        size = PinOverBudget(session, session.payload_tokens, after, plan.heap.limits.budget)
        return size if after > max(size.before, size.budget) else None

    return read_consistently(session_id, read)


def pins_left(
    session_id: str, state: State, message_ids: Collection[int] = (), part_ids: Collection[int] = ()
) -> int:
    """After `set_state`: how many pinned parts of the selection a prune has left alone."""
    if state is not State.PRUNED:
        return 0
    return len(pinned_among(session_id, find_parts(get_session(session_id), message_ids, part_ids)))


def pins_notice(count: int) -> str:
    """The sentence for `pins_left`, or nothing."""
    return f"Left {pluralize(count, 'pinned part')} alone." if count else ""


def _defer_to_operators(session: Session, ids: set[int], state: State) -> None:
    for batch in batches(sorted(ids)):
        theirs = session.parts.filter(number__in=batch, state_by_kind=ActorKind.OPERATOR)
        other = theirs.exclude(state__in=(state, State.AUTO)).values_list("number", "state")
        for number, held in other[:1]:
            raise Refused(
                f"an operator set part {number} to {held}, and an agent can't change that"
            )
