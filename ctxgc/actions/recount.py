"""Recount a session's tokens for another tokenizer, including the stubs that undo can restore."""

from ctxgc.actions.inserting import update_with_sql
from ctxgc.engine.tokens import TokenMeter
from ctxgc.models import Ledger, Message, Part, Record, Session
from ctxgc.queries.heap import load_messages, model_of
from ctxgc.queries.lookups import batches


def recount_tokens(session: Session) -> None:
    meter = model_of(session).meter
    session.history_tokens = sum(
        _recount_messages(dict(batch), meter)
        for batch in batches(session.messages.values_list("number", "id"))
    )
    counts = [
        {"id": id, "tokens": meter.count(text), "note_tokens": meter.count(note)}
        for id, text, note in session.ledgers.values_list("id", "text", "note").iterator(100)
    ]
    update_with_sql(Ledger, ["tokens", "note_tokens"], counts)
    if session.last_run and session.last_run.ledger:
        session.last_run.ledger.refresh_from_db(fields=["tokens", "note_tokens"])


def _recount_messages(rows: dict[int, int], meter: TokenMeter) -> int:
    """`rows` maps message numbers to row ids. Return the messages' total tokens."""
    stored = Part.objects.filter(message_id__in=rows.values())
    part_rows, messages = dict(stored.values_list("number", "id")), load_messages(stored)
    parts = {part_rows[part.id]: part for message in messages for part in message.parts}
    tokens = {part.id: meter.count_part(part) for part in parts.values()}
    update_with_sql(
        Part, ["tokens"], [{"id": row, "tokens": tokens[p.id]} for row, p in parts.items()]
    )

    records = Record.objects.filter(part__in=stored)
    for stub_rows, part_column in ((stored, "id"), (records, "part")):
        stubs = stub_rows.exclude(stub="").values_list("pk", part_column, "stub")
        counts = [{"id": id, "stub_tokens": meter.count_as(parts[row], s)} for id, row, s in stubs]
        update_with_sql(stub_rows.model, ["stub_tokens"], counts)

    sums = {rows[m.id]: sum(tokens[part.id] for part in m.parts) for m in messages}
    update_with_sql(
        Message, ["tokens"], [{"id": id, "tokens": total} for id, total in sums.items()]
    )
    return sum(sums.values())
