"""Stores what a client has done to its history, as one run. For a session that is locked."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from django.db.models import Count, F, Max, Sum

from ctxgc.engine.client_changes import ClientChange, plan_client_change
from ctxgc.engine.heap import Heap
from ctxgc.engine.plan import Plan
from ctxgc.engine.stubs import as_collected
from ctxgc.engine.values import Fate, Kind, Placement, Reason, Role, State
from ctxgc.formats.hash_chain import UNSEEN
from ctxgc.models import Part, Record, Run, Session
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.coverage import review_staleness
from ctxgc.sessions.edit import keep_revisions, replace_text
from ctxgc.sessions.heap import (
    current_messages,
    empty_heap,
    heap_to_collect,
    heap_to_send,
    load_parts,
    open_calls,
)
from ctxgc.sessions.long_writes import staging
from ctxgc.sessions.lookups import batches
from ctxgc.sessions.resending.keys import keyed_hash
from ctxgc.sessions.resending.rehash import has_keyed_hashes, identity_columns
from ctxgc.sessions.resending.revisions import Revised
from ctxgc.sessions.runs import Cause, record_run
from ctxgc.sessions.sharing import own_content
from ctxgc.sessions.writing import lasting_concessions, payload_differs

# A part that comes back with its message is live again, unless it had left for one of these.
_LASTING = (Reason.UNBOUND, Reason.TRIMMED)
# Planning for this many dropped messages takes about a twentieth of a second.
LONG_CHANGE_MESSAGES = 400
_COLUMNS = ("number", "message", "kind", "state", "fate", "coverage", "consumed", "message__number")


@dataclass(frozen=True, slots=True)
class Changes:
    dropped: Mapping[int, Reason]  # by message; NONE for one that is back
    copied: Collection[int] = ()
    revised: Sequence[Revised] = field(default=())
    compacted: bool = False


def follow_client(
    session: Session, heap: Heap, changes: Changes, actor: Actor
) -> tuple[Heap, list[int]]:
    """Returns the heap to append to, and the withdrawn parts that a summary has to let go of."""
    for revised in changes.revised:
        _store_new_form(session, revised)
    texts = {id: text for each in changes.revised for id, text in each.texts.items()}
    cleared = {id: text for each in changes.revised for id, text in each.cleared.items()}
    if not (changes.dropped or texts or cleared):
        return heap, []
    with staging(session, long=len(changes.dropped) > LONG_CHANGE_MESSAGES):
        parts = _parts_of(session, [*changes.dropped, *(each.id for each in changes.revised)])
        back = [p for p in parts if changes.dropped.get(p.message.number) is Reason.NONE]
        replaced = [p for p in parts if changes.dropped.get(p.message.number) is Reason.REPLACED]
        withdrawn = replaced + [part for part in parts if part.number in texts]
        # Only then does the note have to be read, which takes several times as long.
        noted = any(part.fate != Fate.LIVE or part.kind == Kind.TOOL_RESULT for part in withdrawn)
        ids = {part.number for part in parts}
        heap = heap_to_collect(session, ids) if noted else _with_parts(session, heap, ids, back)
        first = min([*changes.dropped, *(each.id for each in changes.revised)])
        change = ClientChange(
            changes.dropped,
            set(changes.copied),
            _cleared(heap, cleared) | _edited(heap, texts) | _returned(back),
            texts,
            _unbound_from(session, changes, back),
        )
        plan = replace(plan_client_change(heap, change), concessions=lasting_concessions(session))
        _lower_cached_tokens(session, heap, first)
    revisions = [replace_text(session, session.parts.get(number=id), texts[id]) for id in texts]
    kind = Run.Kind.COMPACTION if changes.compacted else Run.Kind.RESEND
    note = _describe(changes, sum(part.state == State.PINNED for part in replaced))
    run = record_run(session, plan, Cause(kind, actor, note, event=not _forgets(plan)))
    keep_revisions(run, revisions)
    _mark(session, changes, run)
    if any(part.coverage for part in back):
        review_staleness(session)
    heap = replace(plan.heap, cursor=empty_heap(session).cursor)
    hinted = texts and (heap.policy.consolidated_index or heap.policy.inband_metadata)
    if noted or hinted or not heap.parts.keys() >= set(session.open_calls):
        heap = heap_to_send(session)
    return heap, [part.number for part in withdrawn if part.coverage or part.consumed]


def _store_new_form(session: Session, revised: Revised) -> None:
    row = session.messages.only("session", "awaits_echo", "raw", "reply").get(number=revised.id)
    columns = identity_columns(revised.identity, purged=revised.purged)
    if not row.awaits_echo:  # or `take_echo` does it
        own_content(session, row.id)
        del columns["extras"]  # it may have left reasoning out
        columns["reply"] = (row.reply or row.raw) if revised.texts else revised.received.raw
        columns |= {"raw": revised.received.raw} if revised.texts else {}
    chain = keyed_hash(revised.chain) if has_keyed_hashes(session) else revised.chain
    keyed = "" if chain == revised.chain else chain
    session.messages.filter(id=row.id).update(**columns, chain=chain, keyed_chain=keyed)


def _parts_of(session: Session, message_ids: Iterable[int]) -> list[Part]:
    rows = Part.objects.select_related("message").only(*_COLUMNS, "message__dropped_run")
    messages = (session.messages.filter(number__in=batch) for batch in batches(message_ids))
    return [part for batch in messages for part in rows.filter(message__in=batch)]


def _with_parts(session: Session, heap: Heap, ids: set[int], back: list[Part]) -> Heap:
    """The heap with these parts too. Only those that come back need their content."""
    whole = {part.number for part in back}
    if not (loaded := load_parts(session, whole, ids - heap.parts.keys() - whole)):
        return heap
    messages = {message.id: message for message in heap.messages}
    for new in loaded:
        parts = {part.id: part for part in (*messages.get(new.id, new).parts, *new.parts)}
        messages[new.id] = replace(new, parts=tuple(parts[id] for id in sorted(parts)))
    return replace(heap, messages=tuple(messages[id] for id in sorted(messages)))


def _cleared(heap: Heap, stubs: Mapping[int, str | None]) -> dict[int, Placement]:
    placements = {}
    for id, stub in stubs.items():
        part = heap.parts[id]
        tokens = heap.meter.count_as(part, stub or "")
        if part.state is State.AUTO and (stub is None or not part.present):
            placements[id] = as_collected(Reason.TRIMMED)
        elif part.state is State.AUTO:
            placements[id] = Placement(Fate.MASKED, Reason.TRIMMED, stub or "", tokens)
    return placements


def _edited(heap: Heap, ids: Iterable[int]) -> dict[int, Placement]:
    """A stub may quote the old text."""
    parts = (heap.parts[id] for id in ids)
    stubbed = (p.id for p in parts if p.present and not p.live and p.state is State.AUTO)
    return dict.fromkeys(stubbed, Placement(Fate.LIVE, Reason.EDITED))


def _returned(parts: list[Part]) -> dict[int, Placement]:
    placements = {p.number: Placement(Fate.LIVE, Reason.RETURNED) for p in parts}
    for batch in batches(parts):
        runs = {part.id: (part.number, part.message.dropped_run) for part in batch}
        for record in Record.objects.filter(part__in=runs, reason__in=_LASTING).select_related(
            "run"
        ):
            number, run = runs[record.part_id]
            if record.run.number == run and record.state == State.AUTO:
                placements[number] = record.placement
    return placements


def _unbound_from(session: Session, changes: Changes, back: list[Part]) -> int | None:
    """Where ctxgc has changed nothing, signed reasoning is the client's own affair."""
    if not payload_differs(session):
        return None
    starts = [each.id + 1 for each in changes.revised]
    last_back = max((part.message.number for part in back), default=0)
    starts += [id for id, reason in changes.dropped.items() if reason and id > last_back]
    starts += [id for id, reason in changes.dropped.items() if reason is Reason.TRIMMED]
    # A reply that comes back was made from the payload as it was before any later run.
    first_back = min((part.message.number for part in back), default=None)
    if first_back and session.runs.filter(event=False, at_message__gte=first_back - 1).exists():
        starts.append(first_back)
    return min(starts, default=None)


def _forgets(plan: Plan) -> bool:
    """Whether it takes something out of the note. Undoing an earlier run would put that back."""
    assert plan.earlier
    before, after = plan.earlier.notes, plan.heap.notes
    lines = before.note.lines or ()
    return before.ledger != after.ledger or (after.note.lines or ())[: len(lines)] != lines


def _lower_cached_tokens(session: Session, heap: Heap, first: int) -> None:
    """From the first change on, the provider's cache is lost with ctxgc and without it."""
    later = (
        current_messages(session).filter(number__gte=first).aggregate(n=Sum("tokens", default=0))
    )
    whole = session.resent_tokens - later["n"]
    sent = session.payload_tokens / session.calibration
    sent -= sum(part.sent_tokens for message, part in heap.walk() if message.id >= first)
    kept = (max(0, round(n * session.calibration)) for n in (whole + session.tool_tokens, sent))
    session.whole_tokens, session.cached_tokens = map(
        min, (session.whole_tokens, session.cached_tokens), kept
    )


def _mark(session: Session, changes: Changes, run: Run) -> None:
    for reason in set(changes.dropped.values()):
        for batch in batches(id for id, each in changes.dropped.items() if each is reason):
            rows = session.messages.filter(number__in=batch)
            rows.update(dropped=reason, dropped_run=run.number if reason else 0)
    count_dropped_tokens(session)
    if changes.dropped:
        # After a compaction the summary is the task. After other trimming there is none.
        retask = changes.compacted or Reason.TRIMMED not in changes.dropped.values()
        reset_cursor(session, task=retask and min(changes.dropped) <= session.task_end)


def count_dropped_tokens(session: Session) -> None:
    messages = current_messages(session).exclude(digest=UNSEEN)
    sent = messages.aggregate(tokens=Sum("tokens", default=0), count=Count("id"))
    cleared = Part.objects.filter(message__in=messages, reason=Reason.TRIMMED)
    saved = cleared.aggregate(n=Sum(F("tokens") - F("stub_tokens"), default=0))["n"]
    session.dropped_count = session.message_count - sent["count"]
    session.dropped_tokens = session.history_tokens - sent["tokens"] + max(0, saved)


def reset_cursor(session: Session, *, task: bool) -> None:
    """Makes the session end with the last message that its client still sends."""
    messages = current_messages(session).order_by("-number")
    last = messages.values_list("number", "turn", "chain").first() or (0, 0, "")
    _, session.turn, session.chain = last
    replies = messages.filter(role=Role.ASSISTANT).values_list("number", flat=True)
    session.last_assistant = replies.first() or 0
    newest = messages.filter(number__gte=session.last_assistant or last[0])
    session.open_calls = open_calls(Part.objects.filter(message__in=newest))
    if task:
        session.task_end = messages.filter(task=True).aggregate(n=Max("number", default=0))["n"]


def _describe(changes: Changes, pins_replaced: int) -> str:
    deeds = {
        "compacted" if changes.compacted else "trimmed": Reason.TRIMMED,
        "replaced": Reason.REPLACED,
        "went back to": Reason.NONE,
    }
    ids = {
        verb: [id for id, each in changes.dropped.items() if each is reason]
        for verb, reason in deeds.items()
    }
    ids["revised"] = [each.id for each in changes.revised if each.texts]
    ids["cleared output in"] = [each.id for each in changes.revised if each.cleared]
    said = " and ".join(f"{verb} {_listed(each)}" for verb, each in ids.items() if each)
    pins = f". {pins_replaced} of the replaced parts had a pin" if pins_replaced else ""
    return f"The client {said}{pins}"


def _listed(ids: list[int]) -> str:
    runs = [[id for _, id in g] for _, g in groupby(enumerate(sorted(ids)), lambda x: x[1] - x[0])]
    if len(runs) > 3:
        return f"{len(ids)} messages from {min(ids)} to {max(ids)}"
    named = ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"message{'s' * (len(ids) > 1)} {named}"
