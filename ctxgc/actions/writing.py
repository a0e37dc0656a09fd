"""The frame of every write to a session: lock it, change it, collect if due, save the totals."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from django.db import transaction
from django.utils import timezone

from ctxgc.actions.actor import COLLECTOR, Actor
from ctxgc.actions.runs import Cause, record_run
from ctxgc.engine import briefing
from ctxgc.engine.heap import Heap
from ctxgc.engine.layout import lay_out
from ctxgc.engine.payload import Payload
from ctxgc.engine.plan import due, make_plan
from ctxgc.engine.policy import Policy
from ctxgc.engine.pressure import health
from ctxgc.engine.values import State
from ctxgc.models import Run, Session
from ctxgc.queries.heap import heap_to_collect, heap_to_send, policy_of
from ctxgc.queries.lookups import get_session


@contextmanager
def writing(session_id: str) -> Iterator[Session]:
    """The session, locked until the block ends. An error leaves everything as it was."""
    with transaction.atomic():
        session = get_session(session_id, lock=True)
        adopt_policy(session, COLLECTOR)  # someone may have edited it since the last write
        yield session
        session.version += 1
        session.updated = timezone.now()
        session.save()


def adopt_policy(session: Session, actor: Actor, *, rewritten: bool = False) -> Run | None:
    """Brings the settings up to date with the policy and the overrides."""
    settings = {**session.policy.settings, **session.overrides}
    if settings == session.settings and not rewritten:
        return None
    told = _told(policy_of(session))
    session.settings = settings
    rewritten = rewritten or _told(policy_of(session)) != told
    changed_from = 0 if rewritten and session.message_count else None
    return run_plan(session, Cause(Run.Kind.SETTINGS, actor), changed_from=changed_from)


def collect_if_due(session: Session, heap: Heap | None = None) -> Run | None:
    """The end of an append. Most appends get no further than measuring the payload."""
    heap = heap or heap_to_send(session)
    payload = lay_out(heap)
    if due(heap, payload.counted):
        return run_plan(session, Cause(Run.Kind.COLLECTION, COLLECTOR))
    note_size(session, heap, payload)
    return None


def run_plan(
    session: Session,
    cause: Cause,
    *,
    states: Mapping[int, State] | None = None,
    force: bool = False,
    changed_from: int | None = None,
) -> Run | None:
    """Plans and applies. What was asked for and the collection that it calls for are one run."""
    heap = heap_to_collect(session, also=states or ())
    plan = make_plan(heap, new_states=states, force=force, changed_from=changed_from)
    note_size(session, plan.heap, plan.after)
    return None if plan.empty else record_run(session, plan, cause)


def note_size(session: Session, heap: Heap, payload: Payload) -> None:
    session.payload_tokens = payload.tokens
    session.health = health(heap, payload.counted)


def _told(policy: Policy) -> tuple[bool, bool, str]:
    """What a policy adds to the payload."""
    instructions = briefing.instructions(policy) if policy.instructions else ""
    return policy.inband_metadata, policy.consolidated_index, instructions
