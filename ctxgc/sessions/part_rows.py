"""Queries for parts' rows, and turning those rows into the engine's messages."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, cast

from django.db.models import Case, Expression, F, Q, QuerySet, Value, When
from django.db.models.functions import Concat, Left, Length, Right
from django.db.models.lookups import GreaterThan

from ctxgc import models
from ctxgc.django_internals.prepared import PreparedQuery, QueryArgument
from ctxgc.engine.plain_text import SCAN_CHARS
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
from ctxgc.models.fields import AnyJSONField, AnyTextField
from ctxgc.sessions.lookups import batches

PRESENT_FATES = (Fate.LIVE, Fate.CLIPPED, Fate.MASKED)

_MESSAGE_COLUMNS = ("number", "role", "dialect", "fields", "author", "time", "turn", "task")
_PART_COLUMNS = (
    *("number", "kind", "seal", "state", "fate", "reason", "stub", "stub_tokens", "coverage"),
    *("block", "tool", "call_id", "fields", "body_tokens", "group", "tokens", "hint", "max_depth"),
)
_Row = tuple[Any, ...]
# Calling an enum takes ten times as long as this, and each row has eight.
_ROLES, _DIALECTS, _KINDS, _SEALS, _STATES, _FATES, _REASONS, _COVERAGES = (
    cast(dict[str, Any], {member.value: member for member in each})
    for each in (Role, Dialect, Kind, Seal, State, Fate, Reason, Coverage)
)


def _parts_of_current(session: QueryArgument, **filters: Any) -> QuerySet[models.Part]:
    """With a filter on the parts' session too, SQLite would scan them all to find a message's."""
    messages = models.Message.objects.filter(session=session, dropped_run=0, **filters)
    return models.Part.objects.filter(message__in=messages)


@PreparedQuery
def payload_rows(session: QueryArgument) -> QuerySet[models.Part, _Row]:
    parts = models.Part.objects.filter(session=session, fate__in=PRESENT_FATES)
    return rows_of(parts, _if_live("text", AnyTextField(), ""), live_body())


@PreparedQuery
def recent_rows(session: QueryArgument, start: QueryArgument) -> QuerySet[models.Part, _Row]:
    return rows_of(_parts_of_current(session, number__gte=start), text_to_scan(), live_body())


@PreparedQuery
def older_payload_rows(session: QueryArgument, start: QueryArgument) -> QuerySet[models.Part, _Row]:
    """The payload's parts that `recent_rows` leaves out."""
    older = Q(message__number__lt=start) | Q(message__dropped_run__gt=0)
    parts = models.Part.objects.filter(older, session=session, fate__in=PRESENT_FATES)
    return rows_of(parts, text_to_scan(), live_body())


@PreparedQuery
def message_of_first_call(session: QueryArgument, id: QueryArgument) -> QuerySet[models.Part, _Row]:
    """The message with the first call that this one answers, or else this one itself."""
    group = _parts_of_current(session, number=id).order_by("group").values("group")[:1]
    return models.Part.objects.filter(session=session, number=group).values_list("message__number")


@PreparedQuery
def task_part_ids(session: QueryArgument, end: QueryArgument) -> QuerySet[models.Part, _Row]:
    return _parts_of_current(session, number__lte=end, task=True).values_list("number")


def _if_live(column: str, field: Any, otherwise: Any) -> Case:
    return Case(When(fate=Fate.LIVE, then=F(column)), default=Value(otherwise), output_field=field)


def live_body() -> Case:
    return _if_live("body", AnyJSONField(), None)


def text_to_scan() -> Case:
    ends = Concat(Left("text", SCAN_CHARS), Right("text", SCAN_CHARS), output_field=AnyTextField())
    return Case(
        When(fate=Fate.LIVE, then=F("text")),
        When(kind=Kind.TOOL_CALL, then=F("text")),  # cut arguments would no longer be JSON
        When(GreaterThan(Length("text"), 2 * SCAN_CHARS), then=ends),
        default=F("text"),
        output_field=AnyTextField(),
    )


def rows_by_number(
    parts: QuerySet[models.Part], numbers: Iterable[int], text: Expression | F, body: Expression | F
) -> list[_Row]:
    return [
        row for b in batches(numbers) for row in rows_of(parts.filter(number__in=b), text, body)
    ]


def rows_of(
    parts: QuerySet[models.Part], text: Expression | F, body: Expression | F
) -> QuerySet[models.Part, _Row]:
    message_columns = (f"message__{name}" for name in _MESSAGE_COLUMNS)
    columns = (*_PART_COLUMNS, "loaded_text", "loaded_body", "message__dropped", *message_columns)
    return parts.annotate(loaded_text=text, loaded_body=body).values_list(*columns)


def build_messages(rows: list[_Row]) -> tuple[Message, ...]:
    rows.sort(key=lambda row: row[0])
    split = -len(_MESSAGE_COLUMNS)
    messages = []
    for _, grouped in groupby(rows, lambda row: row[split]):
        own = list(grouped)
        id, role, dialect, fields, author, time, turn, task = own[0][split:]
        parts = tuple([_build_part(row[:split]) for row in own])
        messages.append(
            Message(_ROLES[role], parts, _DIALECTS[dialect], fields, author, time, id, turn, task)
        )
    return tuple(messages)


def _build_part(row: _Row) -> Part:
    id, kind, seal, state, fate, reason, stub, stub_tokens, coverage, *rest, dropped = row
    block, tool, call_id, fields, body_tokens, group, tokens, hint, max_depth, text, body = rest
    return Part(
        kind=_KINDS[kind],
        text=text,
        block=block,
        tool=tool,
        call_id=call_id,
        seal=_SEALS[seal],
        fields=fields,
        body=body,
        body_tokens=body_tokens,
        id=id,
        group=group,
        tokens=tokens,
        hint=hint,
        max_depth=max_depth,
        state=_STATES[state],
        coverage=_COVERAGES[coverage],
        dropped=_REASONS[dropped],
        placement=Placement(_FATES[fate], _REASONS[reason], stub, stub_tokens) if reason else LIVE,
    )
