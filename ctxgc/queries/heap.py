"""Rows to engine values."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from django.db.models import Case, Expression, F, QuerySet, Value, When
from django.db.models.functions import Concat, Left, Length, Right
from django.db.models.lookups import GreaterThan

from ctxgc import models
from ctxgc.django_internals.prepared import Argument, Prepared
from ctxgc.engine.heap import Cursor, Digest, Heap, Ledger, Line, Name, Note, Notes, Pruned, Tier
from ctxgc.engine.keep.note import sources_of
from ctxgc.engine.keep.rules import MAX_READS, files_said_unchanged
from ctxgc.engine.limits import Limits, Model, limits_for
from ctxgc.engine.plan import SERIOUS
from ctxgc.engine.policy import Policy, read_policy
from ctxgc.engine.prose import SCAN_CHARS
from ctxgc.engine.reclaim import reach
from ctxgc.engine.summaries import digest
from ctxgc.engine.tokens import Meter
from ctxgc.engine.values import (
    LIVE,
    Coverage,
    Dialect,
    Fate,
    Kind,
    Message,
    Part,
    Placement,
    Reason,
    Role,
    Seal,
    State,
)
from ctxgc.formats.envelope import declared_read_only
from ctxgc.models.fields import AnyJSONField, AnyTextField
from ctxgc.queries.lookups import batches

PRESENT = (Fate.LIVE, Fate.CLIPPED, Fate.MASKED)

_MESSAGE = ("number", "role", "dialect", "fields", "author", "time", "turn", "task")
_PART = (
    *("number", "kind", "seal", "state", "fate", "reason", "stub", "stub_tokens", "coverage"),
    *("block", "tool", "call_id", "fields", "body_tokens", "group", "tokens", "hint", "max_depth"),
)
Row = tuple[Any, ...]


def model_of(session: models.Session) -> Model:
    meter = Meter(session.encoding, session.scale)
    return Model(
        session.model,
        session.window,
        meter,
        session.exact,
        session.reply_tokens,
        session.input_ceiling,
    )


def policy_of(session: models.Session) -> Policy:
    return read_policy(session.settings)


def limits_of(session: models.Session) -> Limits:
    return limits_for(model_of(session), policy_of(session), session.budget, session.calibration)


def _for_payload(summary: models.Summary | None, meter: Meter, *, shown: bool = True) -> Digest:
    return digest(summary.text if shown else "", summary.number, meter) if summary else Digest()


def note_in(row: models.Ledger, *, whole: bool = True) -> tuple[Note, Ledger]:
    """Unless it is read `whole`, as a run needs it, only the texts."""
    lines = None
    if whole and row.lines is not None:
        values: Any = ([tuple(v) if isinstance(v, list) else v for v in x] for x in row.lines)
        lines = tuple(Line(Tier(tier), *rest) for tier, *rest in values)
    names = tuple(Name(*name) for name in row.names) if whole else ()
    return Note(row.note, row.note_tokens, lines), Ledger(row.text, row.tokens, names, row.turn)


def notes_of(run: models.Run | None, meter: Meter, *, whole: bool = True) -> Notes:
    if run is None:
        return Notes()
    note, ledger = note_in(run.ledger, whole=whole) if run.ledger else (Note(), Ledger())
    return Notes(
        note=note,
        ledger=ledger,
        gave_way=any(concession.name in run.concessions for concession in SERIOUS),
        summary=_for_payload(run.summary, meter, shown=run.summary_shown),
        anchor=run.anchor,
        horizon=run.horizon,
        counted_from=run.counted_from,
        unbound=run.unbound,
        pruned=tuple(Pruned(*entry) for entry in run.pruned),
    )


def empty_heap(session: models.Session, *, for_run: bool = False) -> Heap:
    """All of the heap but its messages. Only a run needs the note's lines and the tools' hints."""
    model = model_of(session)
    if session.last_run_id and not models.Session.last_run.is_cached(session):
        (session.last_run,) = _run_with_notes(session.last_run_id)
    notes = notes_of(session.last_run, model.meter, whole=for_run)
    # The summary in the payload is usually the newest, and need not be read twice.
    shown = (
        session.last_run
        and session.last_run.summary_shown
        and session.last_run.summary_id == session.summary_id
    )
    ready = (
        notes.summary if shown or session.rebuilding else _for_payload(session.summary, model.meter)
    )
    cursor = Cursor(
        message=session.message_count,
        part=session.part_count,
        turn=session.turn,
        assistant=session.last_assistant,
        task_end=session.task_end,
        open_calls=tuple(session.open_calls),
    )
    return Heap(
        policy=policy_of(session),
        limits=limits_of(session),
        model=model,
        cursor=cursor,
        notes=notes,
        ready=ready,
        tool_tokens=session.tool_tokens,
        session=session.id,
        declared_read_only=declared_read_only(session.tools) if for_run else {},
        inherited=len(session.inherited),
    )


@Prepared
def _run_with_notes(id: Argument) -> QuerySet[models.Run]:
    runs = models.Run.objects.filter(id=id).select_related("ledger", "summary")
    return runs.defer("ledger__names", "ledger__lines")


def heap_to_send(session: models.Session) -> Heap:
    """Enough to lay out the payload and to append: no content is read for what is not live."""
    parts = models.Part.objects.filter(session=session)
    text, body = _if_live("text", AnyTextField(), ""), _if_live("body", AnyJSONField(), None)
    rows = _rows(parts.filter(fate__in=PRESENT), text, body)
    rows = [row for row in rows if row[0] <= session.part_count]  # appended since it was read
    rows += _numbered(parts, set(session.open_calls) - {row[0] for row in rows}, F("text"), body)
    return replace(empty_heap(session), messages=_messages(rows))


def heap_to_collect(session: models.Session, also: Collection[int] = ()) -> Heap:
    """Enough to plan a run: the payload's parts, the recently collected, the task, and `also`."""
    heap = empty_heap(session, for_run=True)
    messages = models.Message.objects.filter(session=session)
    sizes = messages.order_by("-number").values_list("number", "tokens")
    start = reach(heap, sizes.iterator(chunk_size=500))
    parts = models.Part.objects.filter(session=session)
    # Given the session as well, SQLite would pass over all its parts to find a message's.
    first = models.Part.objects.filter(message__in=messages.filter(number=start))
    recent = parts.filter(number__gte=min(first.values_list("group", flat=True), default=1))
    text, body = _ends_unless_live(), _if_live("body", AnyJSONField(), None)
    rows = _rows(recent, text, body)
    loaded = {row[0] for row in rows}
    wanted = {*parts.filter(fate__in=PRESENT).values_list("number", flat=True), *also}
    wanted |= sources_of(heap.notes.note, also)
    # A run gives roots their room back first, so it needs those that an earlier one gave up.
    asked = messages.filter(number__lte=session.task_end, task=True)
    task = models.Part.objects.filter(message__in=asked)
    if session.last_assistant:
        wanted.update(task.values_list("number", flat=True))
    rows += _numbered(parts, wanted - loaded, text, body)
    rows = [row for row in rows if row[0] <= session.part_count]
    heap = replace(heap, messages=_messages(rows))
    for tool, name in set(files_said_unchanged(heap)):
        calls = parts.filter(kind=Kind.TOOL_CALL, tool=tool, text__contains=name).exclude(tool="")
        groups = list(calls.order_by("-number").values_list("group", flat=True)[:MAX_READS])
        reads = _rows(parts.filter(group__in=groups), F("text"), F("body"))
        rows += [row for row in reads if row[0] not in heap.parts]
        heap = replace(heap, messages=_messages(rows))
    return heap


def whole_messages(parts: QuerySet[models.Part]) -> tuple[Message, ...]:
    """These parts in their messages, with all their content whatever their fate."""
    return _messages(_rows(parts, F("text"), F("body")))


def some_parts(
    session: models.Session, whole: Iterable[int], bare: Iterable[int]
) -> tuple[Message, ...]:
    """These parts in their messages: the `whole` with their content, and the `bare` without."""
    parts = models.Part.objects.filter(session=session)
    nothing = Value("", AnyTextField()), Value(None, AnyJSONField())
    return _messages(
        _numbered(parts, whole, F("text"), F("body")) + _numbered(parts, bare, *nothing)
    )


def _if_live(column: str, field: Any, otherwise: Any) -> Case:
    return Case(When(fate=Fate.LIVE, then=F(column)), default=Value(otherwise), output_field=field)


def _ends_unless_live() -> Case:
    ends = Concat(Left("text", SCAN_CHARS), Right("text", SCAN_CHARS), output_field=AnyTextField())
    return Case(
        When(fate=Fate.LIVE, then=F("text")),
        When(kind=Kind.TOOL_CALL, then=F("text")),  # cut arguments would no longer be JSON
        When(GreaterThan(Length("text"), 2 * SCAN_CHARS), then=ends),
        default=F("text"),
        output_field=AnyTextField(),
    )


def _numbered(
    parts: QuerySet[models.Part], numbers: Iterable[int], text: Expression | F, body: Expression | F
) -> list[Row]:
    return [row for b in batches(numbers) for row in _rows(parts.filter(number__in=b), text, body)]


def _rows(parts: QuerySet[models.Part], text: Expression | F, body: Expression | F) -> list[Row]:
    columns = (*_PART, "loaded_text", "loaded_body", *(f"message__{name}" for name in _MESSAGE))
    return list(parts.annotate(loaded_text=text, loaded_body=body).values_list(*columns))


def _messages(rows: list[Row]) -> tuple[Message, ...]:
    rows.sort(key=lambda row: row[0])
    split = -len(_MESSAGE)
    messages = []
    for _, grouped in groupby(rows, lambda row: row[split]):
        own = list(grouped)
        id, role, dialect, fields, author, time, turn, task = own[0][split:]
        parts = tuple(_parts(row[:split] for row in own))
        messages.append(
            Message(Role(role), parts, Dialect(dialect), fields, author, time, id, turn, task)
        )
    return tuple(messages)


def _parts(rows: Iterable[Row]) -> Iterator[Part]:
    for row in rows:
        id, kind, seal, state, fate, reason, stub, stub_tokens, coverage, *rest = row
        block, tool, call_id, fields, body_tokens, group, tokens, hint, max_depth, text, body = rest
        yield Part(
            kind=Kind(kind),
            text=text,
            block=block,
            tool=tool,
            call_id=call_id,
            seal=Seal(seal),
            fields=fields,
            body=body,
            body_tokens=body_tokens,
            id=id,
            group=group,
            tokens=tokens,
            hint=hint,
            max_depth=max_depth,
            state=State(state),
            coverage=Coverage(coverage),
            placement=Placement(Fate(fate), Reason(reason), stub, stub_tokens) if reason else LIVE,
        )
