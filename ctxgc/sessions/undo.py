"""Undoing runs, newest first."""

import json
from dataclasses import replace
from typing import Any

from django.db.models import F

from ctxgc.engine.heap import RunNotes
from ctxgc.engine.plan import Plan
from ctxgc.engine.undo import plan_undo
from ctxgc.engine.values import Part, State
from ctxgc.errors import Refused
from ctxgc.formats.jsontext import dumps
from ctxgc.models import Policy, Record, Revision, Run, Session
from ctxgc.models.log import MAX_DEPTH_PREFIX, OVERRIDE_PREFIX, SettingsChanged
from ctxgc.models.part_status import PART_STATUS_FIELDS, ActorKind
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.coverage import make_newest, review_staleness, withdraw
from ctxgc.sessions.edit import keep_revisions, replace_text
from ctxgc.sessions.heap import heap_to_collect, model_of, notes_of
from ctxgc.sessions.log import runs_in_effect, undoable_run
from ctxgc.sessions.long_writes import staging
from ctxgc.sessions.lookups import find_parts
from ctxgc.sessions.runs import Cause, record_run
from ctxgc.sessions.settings_log import settings_changed_since, settings_of
from ctxgc.sessions.setup import Setup, assign_settings
from ctxgc.sessions.writing import (
    LONG_PLAN_TOKENS,
    log_event,
    record_size,
    update_settings,
    writing,
)


def undo(session_id: str, actor: Actor, *, expected: int | None = None) -> Run:
    """Undoes the newest run that is still in force, if it is run `expected`. Collects nothing."""
    with writing(session_id, touch=False) as session:
        run = undoable_run(session)
        if run is None:
            purged = session.runs.filter(kind=Run.Kind.PURGE).exists()
            raise Refused("there is no run to undo" + " since the purge, which is final" * purged)
        if expected is not None and run.number != expected:
            raise Refused(f"run {expected} is no longer the newest; run {run.number} is")
        if actor.kind is ActorKind.AGENT:
            _defer_to_operators(run)
        changes, note = _restore_settings(session, run)
        cause = Cause(Run.Kind.UNDO, actor, note, undoes=run, settings_changed=changes)
        if "model" not in changes:  # or the size is in another tokenizer's tokens
            cause = replace(cause, tokens_before=session.payload_tokens)
        if run.changed_only_labels:
            return log_event(session, cause)
        reframed = bool(changes) and (update_settings(session) or "tools" in changes)
        replaced = [_restore_text(session, old) for old in run.revisions.all()]
        released = run.records.filter(state=State.PRUNED).exclude(new_state=State.PRUNED)
        pruned = find_parts(session, part_ids=released.values_list("part__number", flat=True))
        _restore_summary(session, run, [*pruned, *(revision.part.number for revision in replaced)])
        with staging(session, long=run.tokens_before > LONG_PLAN_TOKENS):
            plan, records = _plan(session, run, edited=bool(replaced), reframed=reframed)
        restored = {
            id: {name: getattr(record, name) for name in PART_STATUS_FIELDS}
            for id, record in records.items()
            if plan.heap.parts[id].placement == record.placement
            or _same_fate(plan.heap.parts[id], record)
        }
        undone = keep_revisions(record_run(session, plan, cause, restored), replaced)
        record_size(session, plan.heap, plan.after)
        if run.kind == Run.Kind.STATE or replaced:
            review_staleness(session)
    return undone


def _plan(
    session: Session, run: Run, *, edited: bool, reframed: bool
) -> tuple[Plan, dict[int, Record]]:
    """With the run's record for each part."""
    rows = run.records.select_related("part").only("run", "part__number", *PART_STATUS_FIELDS)
    records = {record.part.number: record for record in rows}
    heap = heap_to_collect(session, also=find_parts(session, part_ids=records))
    since = session.runs.filter(number__gte=run.number, kind=Run.Kind.SETTINGS, event=False)
    plan = plan_undo(
        heap,
        {id: (State(record.state), record.placement) for id, record in records.items()},
        heap.notes if run.event else _notes_before(session, run),
        run.at_message,
        edited=edited or reframed,
        reframed=reframed or since.exists(),
    )
    return plan, records


def _same_fate(part: Part, record: Record) -> bool:
    """Not for a part that the client has dropped or cleared since, which keeps that reason."""
    return part.fate == record.fate and (part.live or part.cut)


def _restore_settings(session: Session, run: Run) -> tuple[SettingsChanged, str]:
    """Returns what it changed, and a note. A value that a request has replaced since stays."""
    if not run.settings_changed:
        return {}, ""
    before = settings_of(session)
    now, note = before | {"tools": dumps(session.tools)}, ""
    old = {name: was for name, (was, new) in run.settings_changed.items() if now.get(name) == new}
    if "policy" in old and not Policy.objects.filter(name=old["policy"]).exists():
        note = f"The policy {old.pop('policy')} no longer exists, so {now['policy']} stays"
    overrides = {
        name.removeprefix(OVERRIDE_PREFIX): value
        for name, value in (now | old).items()
        if name.startswith(OVERRIDE_PREFIX) and value is not None
    }
    values: dict[str, Any] = {name: old[name] for name in Setup.__slots__ if name in old}
    if "budget" in old:
        values["budget"] = old["budget"] or 0
    if "tools" in old:
        values["tools"] = json.loads(old["tools"])
    assign_settings(session, Setup(overrides=overrides, **values))
    session.ceiling = old.get("ceiling", session.ceiling)
    return settings_changed_since(before, session) | _restore_depths(session, run), note


def _restore_depths(session: Session, run: Run) -> SettingsChanged:
    changes = {}
    for name, (was, new) in run.settings_changed.items():
        if name.startswith(MAX_DEPTH_PREFIX):
            group = find_parts(session, part_ids=[int(name.removeprefix(MAX_DEPTH_PREFIX))])
            session.parts.filter(number__in=group).update(max_depth=was)
            changes[name] = [new, was]
    return changes


def _restore_text(session: Session, old: Revision) -> Revision:
    """The text comes back as a new revision, so what was made from it stands for that one now."""
    replaced = replace_text(session, old.part, old.text)
    old.part.spans.filter(revision=old.number).update(revision=replaced.number + 1)
    return replaced


def _notes_before(session: Session, run: Run) -> RunNotes:
    notes = notes_of(
        runs_in_effect(session).filter(number__lt=run.number).first(), model_of(session).meter
    )
    # An earlier undo is not in force, but the signed reasoning that it left unbound comes back so.
    unbound = session.runs.filter(number=run.number - 1, unbound=True).exists()
    return replace(notes, unbound=notes.unbound or unbound)


def _defer_to_operators(run: Run) -> None:
    if run.actor_kind == ActorKind.OPERATOR:
        raise Refused(f"an operator made run {run.number}, and an agent can't undo that")
    chosen = run.records.exclude(state=F("new_state")).exclude(new_state=State.AUTO)
    if chosen.filter(part__state_by_kind=ActorKind.OPERATOR).exists():
        raise Refused(f"an operator confirmed run {run.number}, and an agent can't undo that")


def _restore_summary(session: Session, run: Run, changed: list[int]) -> None:
    withdraw(session, changed)
    if run.summary_before is not None:
        session.rebuilding = False
        versions = session.summaries.filter(purged=False)
        make_newest(session, versions.filter(number=run.summary_before).first())
