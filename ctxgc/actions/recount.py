"""Counting a history again, for a model with another tokenizer."""

from ctxgc.models import Message, Part, Session
from ctxgc.queries.heap import model_of, whole_messages
from ctxgc.queries.lookups import batches


def recount(session: Session) -> None:
    meter = model_of(session).meter
    session.history_tokens = 0
    for batch in batches(session.messages.values_list("number", "id")):
        rows = dict(batch)
        parts = Part.objects.filter(message_id__in=rows.values())
        part_rows = dict(parts.values_list("number", "id"))
        counted_parts, counted_messages = [], []
        for message in whole_messages(parts):
            tokens = 0
            for part in message.parts:
                stub = part.placement.stub
                row = Part(id=part_rows[part.id], tokens=meter.count_part(part))
                row.stub_tokens = meter.count_as(part, stub) if stub else 0
                counted_parts.append(row)
                tokens += row.tokens
            counted_messages.append(Message(id=rows[message.id], tokens=tokens))
            session.history_tokens += tokens
        Part.objects.bulk_update(counted_parts, ["tokens", "stub_tokens"], batch_size=200)
        Message.objects.bulk_update(counted_messages, ["tokens"], batch_size=200)
    if session.last_run and (ledger := session.last_run.ledger):
        ledger.tokens = meter.count(ledger.text)
        ledger.save(update_fields=["tokens"])
