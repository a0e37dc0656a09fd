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
    column: str
    by_row: dict[int, int]


def recount_tokens(session: Session) -> None:
    """For a session that is locked, and has its new model."""
    meter = model_of(session).meter
    with staging(session, long=session.history_tokens > LONG_COUNT_TOKENS):
        counts = list(_count_notes(session, meter))
        for batch in batches(session.messages.values_list("number", "id")):
            counts += _count_messages(dict(batch), meter)
    for model, column, by_row in counts:
        update_with_sql(model, [column], [{"id": id, column: n} for id, n in by_row.items()])
    session.history_tokens = sum(sum(c.by_row.values()) for c in counts if c.model is Message)
    if session.last_run and session.last_run.ledger:
        session.last_run.ledger.refresh_from_db(fields=["tokens", "note_tokens"])


def _count_notes(session: Session, meter: TokenMeter) -> Iterator[_Counts]:
    for text, column in (("text", "tokens"), ("note", "note_tokens")):
        texts = session.ledgers.values_list("id", text).iterator(100)
        yield _Counts(Ledger, column, {id: meter.count(text) for id, text in texts})


def _count_messages(rows: dict[int, int], meter: TokenMeter) -> Iterator[_Counts]:
    """`rows` maps message numbers to row ids."""
    stored = Part.objects.filter(message_id__in=rows.values())
    part_rows, messages = dict(stored.values_list("number", "id")), load_messages(stored)
    parts = {part_rows[part.id]: part for message in messages for part in message.parts}
    tokens = {row: meter.count_part(part) for row, part in parts.items()}
    yield _Counts(Part, "tokens", tokens)

    records = Record.objects.filter(part__in=stored)
    for stub_rows, part_column in ((stored, "id"), (records, "part")):
        stubs = stub_rows.exclude(stub="").values_list("pk", part_column, "stub")
        counts = {id: meter.count_as(parts[row], stub) for id, row, stub in stubs}
        yield _Counts(stub_rows.model, "stub_tokens", counts)

    sums = {rows[m.id]: sum(tokens[part_rows[part.id]] for part in m.parts) for m in messages}
    yield _Counts(Message, "tokens", sums)
