"""The frame of every write to a session: lock it, change it, collect if due, save the totals."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import takewhile
from operator import attrgetter
from typing import Any

from django.utils import timezone

from ctxgc.engine.heap import Heap
from ctxgc.engine.layout import context_metadata
from ctxgc.engine.layout.build import build_payload
from ctxgc.engine.layout.payload import Payload
from ctxgc.engine.plan import (
    SERIOUS_CONCESSIONS,
    Concession,
    Plan,
    due_trigger,
    finish_plan,
    make_plan,
)
from ctxgc.engine.policy import SUMMARIZER_SETTINGS, Policy, merge_settings
from ctxgc.engine.pressure import session_health
from ctxgc.engine.summaries import SummaryMode, summary_trigger
from ctxgc.engine.triggers import SIZE_TRIGGERS, Trigger
from ctxgc.engine.values import Kind, Part, State
from ctxgc.models import Run, Session
from ctxgc.sessions.actor import COLLECTOR
from ctxgc.sessions.bulk_sql import update_with_sql
from ctxgc.sessions.coverage import no_longer_covered, note_kept_summary, withdraw
from ctxgc.sessions.former_values import keeping_former_values
from ctxgc.sessions.heap import heap_to_collect, heap_to_send, policy_of
from ctxgc.sessions.heap_cache import cache_on_commit
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.long_writes import after_staging, finish_staging, locked, staging
from ctxgc.sessions.payload_index import pruned_for_index, sized_as_sent
from ctxgc.sessions.runs import Cause, record_run

# Planning for a payload of this size takes about a seventh of a second.
LONG_PLAN_TOKENS = 20_000
_COLUMNS = frozenset(field.attname for field in Session._meta.fields)


@contextmanager
def writing(session_id: str, *, touch: bool = True) -> Iterator[Session]:
    """The session, locked until the block ends. An error leaves everything as it was.

    Without `touch`, it counts as written to only if there was a run, and one that changed more
    than its title, tags or archive.
    """
    with locked(session_id) as session, changing(session, touch=touch):
        yield session


@contextmanager
def changing(session: Session, *, touch: bool = True) -> Iterator[Session]:
    """As `writing`, within a transaction that has locked or made the session."""
    runs, before = session.run_count, _columns(session)
    with keeping_former_values(session):
        # Someone may have edited the policy since the last write.
        cause = Cause(Run.Kind.SETTINGS, COLLECTOR, tokens_before=session.payload_tokens)
        adopt_policy(session, cause)
        yield session
        finish_staging()
    if touch or session.run_count != runs:
        session.version += 1
        if touch or not (session.last_run and session.last_run.changed_only_labels):
            session.updated = timezone.now()
    columns = _columns(session)
    if changed := [name for name, value in columns.items() if before.get(name, ...) != value]:
        update_with_sql(Session, changed, [columns])


def _columns(session: Session) -> dict[str, Any]:
    """Those that are loaded. The row is wide, and writing all of it would slow every turn."""
    return {
        name: copy(value) if isinstance(value, list | dict) else value
        for name, value in vars(session).items()
        if name in _COLUMNS
    }


def adopt_policy(session: Session, cause: Cause, *, rewritten: bool = False) -> Run | None:
    """Brings the settings up to date with the policy and the overrides, in a run if need be."""
    if current_settings(session) == session.settings and not rewritten:
        return None
    kept = attrgetter("keep_always", "keep_latest")
    before = kept(policy_of(session))
    rewritten = update_settings(session) or rewritten
    changed_from = 0 if rewritten and session.message_count else None
    rewound = kept(policy_of(session)) != before  # a new rule brings back what it keeps
    return run_plan(session, cause, changed_from=changed_from, rewound=rewound)


def update_settings(session: Session) -> bool:
    """As `adopt_policy`, with no run. Returns whether the policy adds other text to the payload."""
    before = policy_of(session)
    session.settings = current_settings(session)
    session.paused_until = None  # the new settings may be what mends a failure
    after = policy_of(session)
    if any(getattr(before, name) != getattr(after, name) for name in SUMMARIZER_SETTINGS):
        hooks.forget_summary_failures(session)
    tools_change = session.recall == Session.Recall.OFFERED and after.recall != before.recall
    return _told(after) != _told(before) or tools_change


def current_settings(session: Session) -> dict[str, Any]:
    settings = merge_settings(session.policy.settings, session.overrides)
    # A purge in one session or project leaves the policy's notes, which others share.
    if session.policy.settings.get("standing_notes"):
        screen = hooks.screen(session.id, session.project_id)
        settings["standing_notes"] = screen.scrub_label(settings["standing_notes"])
    return settings


def collect_if_due(
    session: Session,
    heap: Heap | None = None,
    cause: Cause | None = None,
    *,
    queue: bool = True,
    keep: bool = True,
) -> Run | None:
    """The end of an append. Most appends get no further than measuring the payload."""
    with staging(session):
        appended, heap = heap is not None, heap or heap_to_send(session)
        payload = build_payload(heap)
        trigger = due_trigger(heap, payload.counted)
    if trigger:
        kind = Run.Kind.SUMMARY if trigger is Trigger.SUMMARY else Run.Kind.COLLECTION
        return run_plan(session, cause or Cause(kind, COLLECTOR), queue=queue)
    record_size(session, heap, payload)
    if appended and keep:
        cache_on_commit(session, heap)
    if queue:
        after_staging(partial(hooks.queue_summary, session, summary_trigger(heap, payload.counted)))
    return None


def run_plan(
    session: Session,
    cause: Cause,
    *,
    states: Mapping[int, State] | None = None,
    edited: Sequence[Part] = (),
    force: bool = False,
    rewound: bool = False,
    summary_mode: SummaryMode | None = None,
    changed_from: int | None = None,
    queue: bool = True,
) -> Run | None:
    """Plans and applies. What was asked for and the collection that it calls for are one run.

    Afterwards a summary is queued if one is called for, unless `queue` is false.
    """
    also = {*(states or ()), *(part.id for part in edited)}
    with staging(session, long=session.payload_tokens > LONG_PLAN_TOKENS):
        also.update(no_longer_covered(session) if summary_mode else ())
        heap = heap_to_collect(session, also)
        plan = make_plan(
            heap,
            new_states=states,
            edited=edited,
            force=force,
            rewound=rewound,
            summary_mode=summary_mode,
            changed_from=changed_from,
            pruned=pruned_for_index(session, heap, states or {}),
        )
        plan = _offering_recall(session, plan)
    moved = cause.summary_before not in (None, heap.ready.version)
    if moved or not plan.empty:
        run = record_run(session, plan, cause)
    elif cause.settings_changed:
        run = record_run(session, plan, replace(cause, kind=Run.Kind.SETTINGS, event=True))
    else:
        run = None
    record_size(session, plan.heap, plan.after)
    if queue:
        allowed = heap.policy.compression_turn and not (session.paused or session.observed)
        trigger = cause.trigger or plan.trigger
        if allowed and run and not run.event and trigger and trigger in SIZE_TRIGGERS:
            after_staging(partial(hooks.queue_compression, session, trigger, COLLECTOR))
        after_staging(partial(hooks.queue_summary, session, plan.summary_trigger, swept=True))
        trigger = summary_trigger(plan.heap, plan.after.counted)
        after_staging(partial(hooks.queue_summary, session, trigger))
    return run


def _offering_recall(session: Session, plan: Plan) -> Plan:
    """The proxy adds its tools with the first run that takes something out.

    Tools come first in a prompt, so no signed reasoning is valid after that.
    """
    if session.recall != Session.Recall.RESERVED or not (session.tools and plan.heap.policy.recall):
        return plan
    taken = (change.after for change in plan.changes if change.after.cut)
    if not any(part.state is State.AUTO and part.kind is not Kind.THOUGHT for part in taken):
        return plan
    session.recall = Session.Recall.OFFERED
    return finish_plan(plan.earlier or plan.heap, plan.heap, plan.trigger, changed_from=0)


def run_with_withdrawal(
    session: Session, cause: Cause, changed: Iterable[int], **options: Any
) -> Run | None:
    """A run for parts that are pruned or edited, which no summary may go on quoting."""
    before, changed = session.summary_number, list(changed)
    if withdraw(session, changed):
        cause = replace(cause, summary_before=before)
        run = run_plan(session, cause, summary_mode=SummaryMode.SHOW, **options)
        if policy_of(session).enabled:
            hooks.queue_summary(session, Trigger.STATE, swept=True)
    else:
        run = run_plan(session, cause, **options)
    if run:
        note_kept_summary(session, run, changed)
    return run


def payload_differs(session: Session) -> bool:
    """Whether its payloads may differ from its history as the client has it."""
    collected = session.run_count and session.runs.filter(event=False).exists()
    return bool(collected or any(_told(policy_of(session))))


def drop_unbound_reasoning(
    session: Session, heap: Heap, since: int, how: str = "from the uncollected history"
) -> Run | None:
    """Drops signed reasoning from message `since` on, which was not made after the payload."""
    new = takewhile(lambda message: message.id >= since, reversed(heap.messages))
    if any(message.signed for message in new) and payload_differs(session):
        cause = Cause(Run.Kind.SETTINGS, COLLECTOR, f"A reply was made {how}")
        return run_plan(session, cause, changed_from=since)
    return None


def log_event(session: Session, cause: Cause) -> Run:
    """An entry in the log for something that left the payload as it was."""
    with staging(session):
        heap = heap_to_send(session)
        payload = build_payload(heap)
    plan = Plan(None, heap, (), payload, payload, lasting_concessions(session), empty=True)
    run = record_run(session, plan, replace(cause, event=True))
    if heap.policy.consolidated_index:  # it may have pushed older runs out of the log lines
        record_size(session, heap, payload)
    return run


def lasting_concessions(session: Session) -> tuple[Concession, ...]:
    """The last run's serious ones. A run that collects nothing repeats them, as health needs."""
    made = session.last_run.concessions if session.last_run else ()
    return tuple(each for each in SERIOUS_CONCESSIONS if each.name in made)


def record_size(session: Session, heap: Heap, payload: Payload) -> None:
    """Call it after the run, if there is one, has been logged."""
    session.payload_tokens = sized_as_sent(session, heap, payload).tokens
    session.fullness = session.payload_tokens / max(1, heap.limits.budget)
    session.health = session_health(heap, payload.counted)


def measure_again(session_id: str) -> None:
    """Stores the size of a payload that has changed without a run."""
    with writing(session_id, touch=False) as session:
        heap = heap_to_send(session)
        record_size(session, heap, build_payload(heap))


def _told(policy: Policy) -> tuple[bool, bool, str]:
    """What a policy adds to the payload."""
    added = context_metadata.added_system_text(policy)
    return policy.inband_metadata, policy.consolidated_index, added
