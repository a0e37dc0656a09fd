"""Undoing runs, newest first."""

from dataclasses import replace

from django.db.models import F

from ctxgc.actions.actor import Actor
from ctxgc.actions.edit import keep_revisions, replace_text
from ctxgc.actions.runs import Cause, record_run
from ctxgc.actions.summarizing.coverage import make_newest, review_staleness, withdraw
from ctxgc.actions.writing import note_size, writing
from ctxgc.engine.heap import Notes
from ctxgc.engine.undo import plan_undo
from ctxgc.engine.values import State
from ctxgc.errors import Refused
from ctxgc.models import Revision, Run, Session
from ctxgc.models.standing import STANDING_FIELDS, ActorKind
from ctxgc.queries.heap import heap_to_collect, model_of, notes_of
from ctxgc.queries.lookups import find_parts
from ctxgc.queries.runs import in_force, undoable_run


def undo(session_id: str, actor: Actor, *, expected: int | None = None) -> Run:
    """Undoes the newest run that is still in force, if it is run `expected`. Collects nothing."""
    with writing(session_id) as session:
        run = undoable_run(session)
        if run is None:
            purged = session.runs.filter(kind=Run.Kind.PURGE).exists()
            raise Refused("there is no run to undo" + " since the purge, which is final" * purged)
        if expected is not None and run.number != expected:
            raise Refused(f"run {expected} is no longer the newest; run {run.number} is")
        if actor.kind is ActorKind.AGENT:
            _defer_to_operators(run)
        cause = Cause(Run.Kind.UNDO, actor, undoes=run)
        replaced = [_restore_text(session, old) for old in run.revisions.all()]
        released = run.records.filter(state=State.PRUNED).exclude(new_state=State.PRUNED)
        pruned = find_parts(session, part_ids=released.values_list("part__number", flat=True))
        _restore_summary(session, run, [*pruned, *(revision.part.number for revision in replaced)])
        rows = run.records.select_related("part").only("run", "part__number", *STANDING_FIELDS)
        records = {record.part.number: record for record in rows}
        plan = plan_undo(
            heap_to_collect(session, also=find_parts(session, part_ids=records)),
            {id: (State(record.state), record.placement) for id, record in records.items()},
            _notes_before(session, run),
            run.at_message,
            edited=bool(replaced),
            reframed=session.runs.filter(number__gte=run.number, kind=Run.Kind.SETTINGS).exists(),
        )
        restored = {
            id: {name: getattr(record, name) for name in STANDING_FIELDS}
            for id, record in records.items()
            if plan.heap.parts[id].fate == record.fate
        }
        note_size(session, plan.heap, plan.after)
        undone = keep_revisions(record_run(session, plan, cause, restored), replaced)
        if run.kind == Run.Kind.STATE or replaced:
            review_staleness(session)
    return undone


def _restore_text(session: Session, old: Revision) -> Revision:
    """The text comes back as a new revision, so what was made from it stands for that one now."""
    replaced = replace_text(session, old.part, old.text)
    old.part.spans.filter(revision=old.number).update(revision=replaced.number + 1)
    return replaced


def _notes_before(session: Session, run: Run) -> Notes:
    notes = notes_of(
        in_force(session).filter(number__lt=run.number).first(), model_of(session).meter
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
