"""Load database rows into the engine's values: heaps, messages, parts and notes."""

import json
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from django.db.models import F, QuerySet, Value

from ctxgc import models
from ctxgc.django_internals.prepared import PlannedQuery, QueryArgument
from ctxgc.engine.collection import lookback_start
from ctxgc.engine.heap import (
    Cursor,
    Heap,
    Ledger,
    LedgerName,
    Line,
    Note,
    PrunedRange,
    RunNotes,
    SummaryText,
    Tier,
)
from ctxgc.engine.keep.conversation import files_said_unchanged
from ctxgc.engine.keep.note import note_source_ids
from ctxgc.engine.keep.rules import MAX_READS
from ctxgc.engine.limits import Limits, ModelInfo, limits_for
from ctxgc.engine.plan import SERIOUS_CONCESSIONS
from ctxgc.engine.policy import Policy, read_policy
from ctxgc.engine.reasoning import has_signature
from ctxgc.engine.summaries import labelled_summary
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.values import (
    Kind,
    Message,
    Reason,
    Role,
    Seal,
)
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.render import count_tools
from ctxgc.formats.request_fields import declared_read_only
from ctxgc.llm.catalogue import is_input_limit
from ctxgc.llm.tools import proxy_tool_definitions
from ctxgc.models.fields import AnyJSONField, AnyTextField
from ctxgc.sessions.lookups import batches
from ctxgc.sessions.part_rows import (
    build_messages,
    live_body,
    message_of_first_call,
    older_payload_rows,
    payload_rows,
    recent_rows,
    rows_by_number,
    rows_of,
    task_part_ids,
    text_to_scan,
)


def model_of(session: models.Session) -> ModelInfo:
    meter = TokenMeter(session.encoding, session.scale)
    return ModelInfo(
        session.model,
        session.window,
        meter,
        session.exact,
        session.reply_tokens,
        session.input_ceiling,
        is_input_limit(session.model, session.window),
    )


def policy_of(session: models.Session) -> Policy:
    return _parse_policy(dumps(session.settings))


@lru_cache(maxsize=256)
def _parse_policy(settings: str) -> Policy:
    """Every turn asks for its policy several times."""
    return read_policy(json.loads(settings))


def limits_of(session: models.Session) -> Limits:
    return limits_for(model_of(session), policy_of(session), session.budget, session.calibration)


def _summary_digest(
    summary: models.Summary | None, meter: TokenMeter, *, shown: bool = True
) -> SummaryText:
    return (
        labelled_summary(summary.text if shown else "", summary.number, meter)
        if summary
        else SummaryText()
    )


def read_note_and_ledger(row: models.Ledger, *, whole: bool = True) -> tuple[Note, Ledger]:
    """With `whole=False`, skip the note's lines and the ledger's names. Only a run needs them."""
    lines = None
    if whole and row.lines is not None:
        values: Any = ([tuple(v) if isinstance(v, list) else v for v in x] for x in row.lines)
        lines = tuple(Line(Tier(tier), *rest) for tier, *rest in values)
    names = tuple(LedgerName(*name) for name in row.names) if whole else ()
    return Note(row.note, row.note_tokens, lines), Ledger(row.text, row.tokens, names, row.turn)


def notes_of(run: models.Run | None, meter: TokenMeter, *, whole: bool = True) -> RunNotes:
    if run is None:
        return RunNotes()
    note, ledger = (
        read_note_and_ledger(run.ledger, whole=whole) if run.ledger else (Note(), Ledger())
    )
    return RunNotes(
        note=note,
        ledger=ledger,
        gave_way=any(concession.name in run.concessions for concession in SERIOUS_CONCESSIONS),
        summary=_summary_digest(run.summary, meter, shown=run.summary_shown),
        anchor=run.anchor,
        horizon=run.horizon,
        counted_from=run.counted_from,
        unbound=run.unbound,
        pruned=tuple(PrunedRange(*entry) for entry in run.pruned),
    )


def _notes_and_summary(session: models.Session, whole: bool) -> tuple[RunNotes, SummaryText]:
    meter = model_of(session).meter
    if session.last_run_id and not models.Session.last_run.is_cached(session):
        (session.last_run,) = _run_with_notes(session.last_run_id)
    run, notes = session.last_run, notes_of(session.last_run, meter, whole=whole)
    # The summary in the payload is usually the newest, and need not be read twice.
    if session.rebuilding or (run and run.summary_shown and run.summary_id == session.summary_id):
        return notes, notes.summary
    return notes, _summary_digest(session.summary, meter)


def empty_heap(session: models.Session, *, for_run: bool = False, like: Heap | None = None) -> Heap:
    """A heap without messages. `for_run` adds the note's lines and the tools' read-only hints.

    `like` is one whose notes and summary are known to be current.
    """
    model = model_of(session)
    notes, ready = (like.notes, like.ready) if like else _notes_and_summary(session, for_run)
    cursor = Cursor(
        message=session.message_count,
        part=session.part_count,
        turn=session.turn,
        assistant=session.last_assistant,
        task_end=session.task_end,
        open_calls=tuple(session.open_calls),
    )
    policy = policy_of(session)
    recalls = session.recall and policy.recall and session.tool_tokens
    return Heap(
        policy=policy,
        limits=limits_of(session),
        model=model,
        cursor=cursor,
        notes=notes,
        ready=ready,
        tool_tokens=session.tool_tokens + (_recall_tokens(model.meter) if recalls else 0),
        session=session.id,
        declared_read_only=declared_read_only(session.tools) if for_run else {},
        order=tuple(session.order),
        inherited=len(session.inherited),
    )


@cache
def _recall_tokens(meter: TokenMeter) -> int:
    return count_tools(proxy_tool_definitions(), meter)


@PlannedQuery
def _run_with_notes(id: QueryArgument) -> QuerySet[models.Run]:
    runs = models.Run.objects.filter(id=id).select_related("ledger", "summary")
    return runs.defer("ledger__names", "ledger__lines")


def current_messages(session: models.Session) -> QuerySet[models.Message]:
    """Those that the client has neither trimmed nor replaced."""
    return models.Message.objects.filter(session=session, dropped_run=0)


def open_calls(parts: QuerySet[models.Part]) -> list[int]:
    """The calls that a result could still answer, in a history of these parts."""
    last = parts.exclude(kind=Kind.TOOL_RESULT).order_by("-number").values("message")[:1]
    calls = models.Part.objects.filter(message=last, kind=Kind.TOOL_CALL)
    if not (numbers := set(calls.values_list("number", flat=True))):
        return []
    results = parts.filter(kind=Kind.TOOL_RESULT, number__gt=min(numbers))
    return sorted(numbers - set(results.values_list("group", flat=True)))


def heap_to_send(session: models.Session) -> Heap:
    """Load enough to lay out the payload and to append. Only live parts get their content."""
    rows = payload_rows(session.id)
    rows = [row for row in rows if row[0] <= session.part_count]  # drop later appends
    if missing_calls := set(session.open_calls) - {row[0] for row in rows}:
        parts = models.Part.objects.filter(session=session)
        rows += rows_by_number(parts, missing_calls, F("text"), live_body())
    return replace(empty_heap(session), messages=build_messages(rows))


def heap_to_collect(session: models.Session, also: Collection[int] = ()) -> Heap:
    """Load enough to plan a run: payload parts, recently collected ones, the task and `also`."""
    heap = empty_heap(session, for_run=True)
    sizes = current_messages(session).order_by("-number").values_list("number", "tokens")
    start = lookback_start(heap, sizes.iterator(chunk_size=500))
    parts = models.Part.objects.filter(session=session)
    (start,) = min(message_of_first_call(session.id, start), default=(start,))
    rows = recent_rows(session.id, start) + older_payload_rows(session.id, start)
    # A run first restores roots, so it needs the task's parts even if an earlier run dropped them.
    task = task_part_ids(session.id, session.task_end) if session.last_assistant else []
    wanted = {*also, *note_source_ids(heap.notes.note, also), *(id for (id,) in task)}
    text, body = text_to_scan(), live_body()
    rows += rows_by_number(parts, wanted - {row[0] for row in rows}, text, body)
    rows = [row for row in rows if row[0] <= session.part_count]
    heap = replace(heap, messages=build_messages(rows))
    for tool, name in set(files_said_unchanged(heap)):
        calls = parts.filter(kind=Kind.TOOL_CALL, tool=tool, text__contains=name).exclude(tool="")
        calls = calls.filter(message__dropped="")
        groups = list(calls.order_by("-number").values_list("group", flat=True)[:MAX_READS])
        reads = rows_of(parts.filter(group__in=groups), F("text"), F("body"))
        rows += [row for row in reads if row[0] not in heap.parts]
        heap = replace(heap, messages=build_messages(rows))
    if companions := _companion_ids(session, heap, before=start) - heap.parts.keys():
        rows += rows_by_number(parts, companions, text, body)
        heap = replace(heap, messages=build_messages(rows))
    return heap


def _companion_ids(session: models.Session, heap: Heap, before: int) -> set[int]:
    """The parts that a provider needs beside the heap's older calls, should one of them stay."""
    old = {m.id for m, part in heap.walk() if m.id < before and part.kind is Kind.TOOL_CALL}
    found: set[int] = set()
    for batch in batches(old):
        beside = models.Part.objects.filter(message__in=session.messages.filter(number__in=batch))
        rows = list(beside.values_list("number", "seal", "fields"))
        found.update(id for id, seal, _ in rows if seal == Seal.ENCRYPTED)
        if signed := [id for id, _, fields in rows if has_signature(fields)]:
            found.update(session.parts.filter(group__in=signed).values_list("number", flat=True))
    return found


def heap_to_describe(session: models.Session, payload_heap: Heap, depth: int) -> Heap:
    """The payload's parts, the task, and the newest `depth` parts and tenth as many user texts.

    All have their text, whatever their fate. The live ones are taken from `payload_heap`.
    """
    parts = models.Part.objects.filter(session=session)
    task = session.messages.filter(number__lte=session.task_end, task=True)
    users = session.messages.filter(role=Role.USER, parts__kind=Kind.TEXT).order_by("-number")
    wanted = {
        *range(max(0, session.part_count - depth) + 1, session.part_count + 1),
        *models.Part.objects.filter(message__in=task).values_list("number", flat=True),
        *users.values_list("parts__number", flat=True)[: depth // 10],
        *payload_heap.parts,
    }
    wanted -= {id for id, part in payload_heap.parts.items() if part.live}
    rows = rows_by_number(parts, wanted, text_to_scan(), Value(None, AnyJSONField()))
    loaded = build_messages([row for row in rows if row[0] <= session.part_count])
    messages = {message.id: message for message in payload_heap.messages}
    for message in loaded:
        live = (p for p in messages.get(message.id, message).parts if p.id not in wanted)
        own = tuple(sorted((*live, *message.parts), key=lambda part: part.id))
        messages[message.id] = replace(message, parts=own)
    current = (m for _, m in sorted(messages.items()) if m.parts[0].dropped is not Reason.REPLACED)
    return replace(empty_heap(session, for_run=True), messages=tuple(current))


def load_messages(parts: QuerySet[models.Part]) -> tuple[Message, ...]:
    """These parts grouped into messages, with full content whatever their fate."""
    return build_messages(list(rows_of(parts, F("text"), F("body"))))


def load_parts(
    session: models.Session, whole: Iterable[int], bare: Iterable[int]
) -> tuple[Message, ...]:
    """These parts grouped into messages: `whole` with their content, and `bare` without."""
    parts = models.Part.objects.filter(session=session)
    nothing = Value("", AnyTextField()), Value(None, AnyJSONField())
    rows = rows_by_number(parts, whole, F("text"), F("body"))
    return build_messages(rows + rows_by_number(parts, bare, *nothing))
