"""A fork: a session for a history that goes on from the middle of another, which goes on too."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.db.models import Case, IntegerField, OuterRef, QuerySet, Subquery, Sum, When
from django.db.models.functions import Coalesce, Least

from ctxgc.engine.heap import Ledger, RunNotes, SummaryText
from ctxgc.engine.keep.note import build_note
from ctxgc.engine.layout.build import build_payload
from ctxgc.engine.plan import Plan
from ctxgc.engine.summaries import SummaryMode
from ctxgc.engine.values import Fate, Kind, Reason, State
from ctxgc.errors import Refused
from ctxgc.models import Part, Revision, Run, Session
from ctxgc.models.history import SYSTEM_ROLES
from ctxgc.models.part_status import ActorKind
from ctxgc.models.token import UserInProject
from ctxgc.sessions.actor import COLLECTOR, Actor
from ctxgc.sessions.bulk_sql import copy_with_sql
from ctxgc.sessions.coverage import no_longer_covered
from ctxgc.sessions.edit import revise
from ctxgc.sessions.heap import empty_heap, heap_to_send
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.lookups import batches, find_parts
from ctxgc.sessions.resending.changes import count_dropped_tokens, reset_cursor
from ctxgc.sessions.runs import Cause, record_run
from ctxgc.sessions.setup import create_session, setup_of
from ctxgc.sessions.sharing import FORKED, SHARED_COLUMNS
from ctxgc.sessions.writing import changing, payload_differs, run_plan


def create_fork(parent: Session, shared: int, key: str, *, sure: bool) -> Session:
    """A child of a locked session, with its messages up to `shared` under the same ids and fates.

    Unless it is `sure` to be the same conversation, it gets no text that may speak of the rest.
    """
    fork = create_session(
        parent.token or UserInProject(parent.owner, parent.project),
        setup_of(parent),
        key=key,
        tags=parent.tags,
        parent=parent,
        relation=Session.Relation.BRANCH,
        branched_after=shared,
        opening=min(parent.opening, shared),
        order=parent.order,
        recall=parent.recall,
        calibration=parent.calibration,
        ceiling=parent.ceiling,
        ceiling_reserve=parent.ceiling_reserve,
    )
    fork.given_to.set(parent.given_to.all())
    if not shared:
        return fork
    with changing(fork):
        _share_rows(fork, parent)
        _first_run(fork, parent)
        matching = {id: id for id in range(1, fork.part_count + 1)}
        hooks.give_summary_to_branch(fork, parent, matching, sure)
        if no_longer_covered(fork):
            cause = Cause(Run.Kind.RESEND, COLLECTOR, FORKED)
            run_plan(fork, cause, summary_mode=SummaryMode.SHOW)
    return fork


def _share_rows(fork: Session, parent: Session) -> None:
    messages = parent.messages.filter(number__lte=fork.branched_after)
    _copy_as_pointers(messages, fork, dropped_run=Least("dropped_run", 1))
    # PostgreSQL expects no rows in a new session, and takes either index on it. Both must be exact.
    copy = fork.messages.filter(
        number=OuterRef("message__number"), dropped_run=Least(OuterRef("message__dropped_run"), 1)
    )
    fork.part_count = _copy_as_pointers(
        Part.objects.filter(message__in=messages),
        fork,
        message=Subquery(copy.values("id")),
        fate_run=Case(
            When(fate_run__gt=0, then=1), default="fate_run", output_field=IntegerField()
        ),
        revision=0,
        coverage="",
        consumed=0,
    )
    fork.message_count = fork.branched_after
    fork.history_tokens = fork.messages.aggregate(n=Sum("tokens"))["n"]
    count_dropped_tokens(fork)
    reset_cursor(fork, task=True)


def _copy_as_pointers(rows: QuerySet[Any], fork: Session, **columns: Any) -> int:
    """Gives the fork these rows, with a pointer in place of their content. Returns how many."""
    pointer = {"session": fork.id, "shared": Coalesce("shared", "id", output_field=IntegerField())}
    return copy_with_sql(rows.order_by("number"), SHARED_COLUMNS[rows.model] | pointer | columns)


def _first_run(fork: Session, parent: Session) -> None:
    """Holds the note and the originals of edited parts, and answers for every fate so far."""
    theirs = empty_heap(parent, for_run=True).notes
    notes = _shared_notes(fork, parent, theirs)
    heap = heap_to_send(fork).with_notes(notes)
    payload = build_payload(heap)
    untouched = not (payload_differs(parent) or parent.bans.exists())
    cause = Cause(Run.Kind.RESEND, COLLECTOR, FORKED, event=untouched)
    run = record_run(fork, Plan(None, heap, (), payload, payload), cause)
    edits = Revision.objects.filter(part__session=parent, number=0, replaced_by__kind=Run.Kind.EDIT)
    edits = edits.filter(part__number__lte=fork.part_count)
    for number, text in edits.exclude(part__message__role__in=SYSTEM_ROLES).values_list(
        "part__number", "text"
    ):
        part = fork.parts.filter(number=number)
        Revision.objects.create(part=part.get(), number=0, replaced_by=run, text=text)
        part.update(revision=1)
    if (notes.note.text, notes.ledger.text) != (theirs.note.text, theirs.ledger.text):
        run_plan(fork, replace(cause, event=False), changed_from=0)  # for signed reasoning


def _shared_notes(fork: Session, parent: Session, notes: RunNotes) -> RunNotes:
    """The parent's, less what they may have taken from later parts. The summary comes apart."""
    last, note = fork.message_count, notes.note
    lines = [x for x in note.lines or () if max(*x.parts, *x.sources, 0) <= fork.part_count]
    if len(lines) < len(note.lines or ()):
        note = build_note([x for x in lines if x.shown], empty_heap(fork).meter, lines)
    later = parent.parts.filter(number__gt=fork.part_count).exclude(fate=Fate.LIVE)
    in_ledger = later.exclude(reason__in=(Reason.REPLACED, Reason.UNBOUND)).exists()
    return RunNotes(
        note=note,
        ledger=Ledger() if in_ledger else notes.ledger,
        summary=SummaryText(),
        anchor=min(notes.anchor, last),
        horizon=min(notes.horizon, last),
        counted_from=min(notes.counted_from, last),
        unbound=notes.unbound,
        pruned=tuple(each for each in notes.pruned if each.last <= last),
    )


def carry_over(
    to: Session, source: Session, same: Mapping[int, int], actor: Actor, note: str
) -> dict[int, int]:
    """Repeats the edits, pins and prunes of some messages on their copies.

    `same` has the id of each one's copy. Returns the like for their parts.
    """
    ours = _places(to, same.values())
    matching = {
        number: ours[place]
        for (message, thought, nth), number in _places(source, same).items()
        if (place := (same[message], thought, nth)) in ours
    }
    texts: dict[int, str] = {}
    by_cause: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    for batch in batches(matching):
        parts = Part.objects.filter(session=source, number__in=batch)
        edited = parts.filter(revisions__replaced_by__kind=Run.Kind.EDIT)
        texts |= {matching[n]: text for n, text in edited.values_list("number", "text")}
        for number, *why in parts.exclude(state=State.AUTO).values_list(
            "number", "state", "state_by", "state_by_kind", "state_note"
        ):
            by_cause[tuple(why)].append(matching[number])
    if texts:
        with suppress(Refused):  # a signed turn that is under way again
            revise(to, texts, Cause(Run.Kind.EDIT, actor, note))
    for (state, by, kind, reason), ids in by_cause.items():
        states = dict.fromkeys(find_parts(to, part_ids=ids), State(state))
        run_plan(to, Cause(Run.Kind.STATE, Actor(by, ActorKind(kind)), reason), states=states)
    return matching


def _places(session: Session, message_ids: Collection[int]) -> dict[tuple[int, bool, int], int]:
    """Thoughts are counted apart, because clients leave them out of what they resend."""
    seen: Counter[tuple[int, bool]] = Counter()
    places = {}
    for batch in batches(message_ids):
        rows = Part.objects.filter(message__in=session.messages.filter(number__in=batch))
        for message, kind, number in sorted(
            rows.values_list("message__number", "kind", "number"), key=lambda row: row[2]
        ):
            seen[group := (message, kind == Kind.THOUGHT)] += 1
            places[*group, seen[group]] = number
    return places
