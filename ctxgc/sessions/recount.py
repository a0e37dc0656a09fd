"""Counting a stored history again, for a model with another tokenizer."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ctxgc.engine.tokens import TokenMeter
from ctxgc.models import Ledger, Message, Part, Record, Session
from ctxgc.sessions.bulk_sql import update_with_sql
from ctxgc.sessions.heap import load_messages, model_of
from ctxgc.sessions.long_writes import staging
from ctxgc.sessions.lookups import batches

# Counting this much takes about a twentieth of a second.
LONG_COUNT_TOKENS = 200_000


class _Counts(NamedTuple):
    model: Any
    columns: list[str]
    rows: list[dict[str, int]]


def recount_tokens(session: Session) -> None:
    """For a session that is locked, and has its new model."""
    meter = model_of(session).meter
    with staging(session, long=session.history_tokens > LONG_COUNT_TOKENS):
        counts = [_count_notes(session, meter)]
        for batch in batches(session.messages.values_list("number", "id")):
            counts += _count_messages(dict(batch), meter)
    for each in counts:
        update_with_sql(*each)
    messages = (row for each in counts if each.model is Message for row in each.rows)
    session.history_tokens = sum(row["tokens"] for row in messages)
    if session.last_run and session.last_run.ledger:
        session.last_run.ledger.refresh_from_db(fields=["tokens", "note_tokens"])


def _count_notes(session: Session, meter: TokenMeter) -> _Counts:
    rows = [
        {"id": id, "tokens": meter.count(text), "note_tokens": meter.count(note)}
        for id, text, note in session.ledgers.values_list("id", "text", "note").iterator(100)
    ]
    return _Counts(Ledger, ["tokens", "note_tokens"], rows)


def _count_messages(rows: dict[int, int], meter: TokenMeter) -> Iterator[_Counts]:
    """`rows` maps message numbers to row ids."""
    stored = Part.objects.filter(message_id__in=rows.values())
    part_rows, messages = dict(stored.values_list("number", "id")), load_messages(stored)
    parts = {part_rows[part.id]: part for message in messages for part in message.parts}
    tokens = {row: meter.count_part(part) for row, part in parts.items()}
    yield _Counts(Part, ["tokens"], [{"id": id, "tokens": n} for id, n in tokens.items()])

    records = Record.objects.filter(part__in=stored)
    for stub_rows, part_column in ((stored, "id"), (records, "part")):
        stubs = stub_rows.exclude(stub="").values_list("pk", part_column, "stub")
        counts = [{"id": id, "stub_tokens": meter.count_as(parts[row], s)} for id, row, s in stubs]
        yield _Counts(stub_rows.model, ["stub_tokens"], counts)

    sums = {rows[m.id]: sum(tokens[part_rows[part.id]] for part in m.parts) for m in messages}
    yield _Counts(Message, ["tokens"], [{"id": id, "tokens": n} for id, n in sums.items()])
