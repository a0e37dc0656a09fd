"""Applying a plan, and logging it."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from ctxgc.engine.heap import Line, RunNotes, placement_changed
from ctxgc.engine.lost_facts import RemovedFacts, facts_lost
from ctxgc.engine.plan import PartChange, Plan
from ctxgc.engine.triggers import Trigger
from ctxgc.formats.jsontext import dumps
from ctxgc.models import Fact, Ledger, Part, Record, Run, Session
from ctxgc.models.log import CLIENT_KINDS, SettingsChanged
from ctxgc.models.part_status import PART_STATUS_FIELDS, ActorKind
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.bulk_sql import insert_with_sql, update_with_sql
from ctxgc.sessions.long_writes import is_staged, staging
from ctxgc.sessions.lookups import batches
from ctxgc.sessions.payload_index import sized_as_sent
from ctxgc.sessions.spending import record_cache_break

Values = dict[str, Any]
CHANGES_PER_STEP = 400
_LINE_VALUES = attrgetter(*Line.__match_args__)  # `astuple` would copy each one deeply


@dataclass(frozen=True, slots=True)
class Cause:
    kind: Run.Kind
    actor: Actor
    note: str = ""
    undoes: Run | None = None
    trigger: Trigger | None = None  # in place of the plan's
    usage: Mapping[str, Any] = field(default_factory=dict)
    summary_before: int | None = None
    event: bool = False
    # In place of the plan's, if a text or a setting was changed before the plan was made.
    tokens_before: int | None = None
    settings_changed: SettingsChanged = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)


def record_run(
    session: Session, plan: Plan, cause: Cause, restored: Mapping[int, Values] | None = None
) -> Run:
    """Writes the plan's changes. A part in `restored` gets exactly that standing."""
    visible: list[Values] = []
    with staging(session):
        run = _log_run(session, plan, cause)
        for changes in batches(plan.changes, CHANGES_PER_STEP):
            statuses = _log_changes(session, run, changes, cause, restored or {})
            _save_statuses([status for status in statuses if is_staged(status["number"])])
            visible += (status for status in statuses if not is_staged(status["number"]))
        record_cache_break(session, plan, rewritten=cause.kind is Run.Kind.EDIT)
    _save_statuses(visible)
    if cause.undoes:  # only now, since a join would show a staged run
        run.undoes = cause.undoes
        run.save(update_fields=["undoes"])
    session.last_run = run
    session.reclaimed_tokens += run.reclaimed
    return run


def _log_run(session: Session, plan: Plan, cause: Cause) -> Run:
    by_client = cause.kind in CLIENT_KINDS
    before, after = _sizes(session, plan, cause)
    notes = plan.heap.notes
    losses = RemovedFacts() if by_client else facts_lost(plan, dumps(session.tools))
    session.run_count += 1
    run = Run.objects.create(
        session=session,
        number=session.run_count,
        kind=cause.kind,
        trigger=_trigger(plan, cause) or "",
        actor=cause.actor.name,
        actor_kind=cause.actor.kind,
        note=cause.note,
        duration_ms=round((time.monotonic() - cause.started) * 1000),
        at_message=session.message_count,
        tokens_before=before,
        tokens_after=after,
        messages_before=len(plan.before.entries),
        messages_after=len(plan.after.entries),
        record_count=len(plan.changes),
        facts_lost=losses.count,
        concessions=[concession.name for concession in plan.concessions],
        budget=plan.heap.limits.budget,
        ledger=_ledger(session, plan),
        summary=session.summaries.get(number=version)
        if (version := notes.summary.version)
        else None,
        summary_shown=bool(notes.summary.text),
        anchor=notes.anchor,
        horizon=notes.horizon,
        counted_from=notes.counted_from,
        unbound=notes.unbound,
        pruned=[list(entry) for entry in notes.pruned],
        summary_before=cause.summary_before,
        event=cause.event,
        settings_changed=cause.settings_changed,
        **cause.usage,
    )
    facts = ({"name": f.name, "holder": f.holder, "part": f.part} for f in losses.facts)
    insert_with_sql(Fact, ({"run_id": run.id, **fact} for fact in facts))
    return run


def _trigger(plan: Plan, cause: Cause) -> Trigger | None:
    """What started the run. If someone asked for it, that is not what the plan went on to do."""
    if cause.trigger or cause.actor.kind is ActorKind.COLLECTOR:
        return cause.trigger or plan.trigger
    return Trigger.MANUAL if cause.kind in (Run.Kind.COLLECTION, Run.Kind.UNDO) else None


def _sizes(session: Session, plan: Plan, cause: Cause) -> tuple[int, int]:
    """The payload's tokens before and after the run, which is not logged yet."""
    coming = None if cause.kind in CLIENT_KINDS else plan
    after = sized_as_sent(session, plan.heap, plan.after, coming).tokens
    if cause.event:
        return after, after
    if cause.tokens_before is not None:
        return cause.tokens_before, after
    return sized_as_sent(session, plan.heap, plan.before).tokens, after


def authorship(actor: Actor, note: str) -> Values:
    return {"state_by": actor.name, "state_by_kind": actor.kind, "state_note": note}


def _log_changes(
    session: Session,
    run: Run,
    changes: list[PartChange],
    cause: Cause,
    restored: Mapping[int, Values],
) -> list[Values]:
    """Stores their records, and returns the new status of each part."""
    parts = Part.objects.filter(session=session, number__in=[change.after.id for change in changes])
    before = {row["number"]: row for row in parts.values("number", "id", *PART_STATUS_FIELDS)}
    insert_with_sql(Record, (_record(run, change, before[change.after.id]) for change in changes))
    return [
        before[change.after.id] | (restored.get(change.after.id) or _values(change, run, cause))
        for change in changes
    ]


def _record(run: Run, change: PartChange, before: Values) -> Values:
    return {
        "run_id": run.id,
        "part_id": before["id"],
        "new_state": change.after.state,
        "new_fate": change.after.fate,
        "new_reason": change.after.placement.reason,
        "reclaimed": change.reclaimed,
        **{name: before[name] for name in PART_STATUS_FIELDS},
    }


def _save_statuses(statuses: list[Values]) -> None:
    """Many parts get the same status, and those take one statement."""
    alike = defaultdict(list)
    for status in statuses:
        alike[tuple(status[name] for name in PART_STATUS_FIELDS)].append(status)
    for values, group in alike.items():
        for batch in batches(status["id"] for status in group) if group[1:] else ():
            columns = dict(zip(PART_STATUS_FIELDS, values, strict=True))
            Part.objects.filter(id__in=batch).update(**columns)
    update_with_sql(
        Part, PART_STATUS_FIELDS, [group[0] for group in alike.values() if not group[1:]]
    )


def _values(change: PartChange, run: Run, cause: Cause) -> Values:
    values: Values = {}
    state, placement = change.after.state, change.after.placement
    if state is not change.before.state:
        values |= {"state": state, **authorship(cause.actor, cause.note)}
    if placement_changed(change.before.placement, placement):
        values |= {"fate": placement.fate, "reason": placement.reason, "fate_run": run.number}
        values |= {"stub": placement.stub, "stub_tokens": placement.tokens}
    return values


def note_columns(notes: RunNotes) -> Values:
    note, ledger = notes.note, notes.ledger
    return {
        "turn": ledger.turn,
        "tokens": ledger.tokens,
        "text": ledger.text,
        "names": ledger.names,
        "note": note.text,
        "note_tokens": note.tokens,
        "lines": note.lines and list(map(_LINE_VALUES, note.lines)),
    }


def _ledger(session: Session, plan: Plan) -> Ledger | None:
    notes = plan.heap.notes
    current = session.last_run.ledger if session.last_run else None
    if current and (plan.earlier is None or _same_note(plan.earlier.notes, notes)):
        return current
    if not notes.ledger.text and notes.note.lines is None:
        return None
    return Ledger.objects.create(session=session, **note_columns(notes))


def _same_note(one: RunNotes, other: RunNotes) -> bool:
    return (one.note, one.ledger) == (other.note, other.ledger)
