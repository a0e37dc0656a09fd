"""Appending to a history."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from django.utils import timezone

from ctxgc.actions.indexing import index_parts
from ctxgc.actions.inserting import insert
from ctxgc.actions.writing import collect_if_due, writing
from ctxgc.engine import values
from ctxgc.engine.heap import Heap
from ctxgc.engine.intake import extend
from ctxgc.errors import Refused
from ctxgc.formats.chain import chain
from ctxgc.formats.values import Received
from ctxgc.models import Message, Part, Session
from ctxgc.queries.lookups import batches
from ctxgc.queries.recent import recent_heap


def append(session_id: str, messages: Sequence[Received], idempotency_key: str = "") -> list[int]:
    """Stores the messages, collects if that is now due, and returns their ids.

    A second call with the same key stores nothing, and returns the same ids.
    """
    with writing(session_id) as session:
        first = session.message_count + 1
        if idempotency_key:
            key, content = (
                _digest(idempotency_key),
                _digest([received.raw for received in messages]),
            )
            receipt, new = session.receipts.get_or_create(
                key=key, defaults={"content": content, "first": first}
            )
            if receipt.content != content:
                raise Refused("this idempotency key was used for other messages")
            if not new:
                return list(range(receipt.first, receipt.first + len(messages)))
        collect_if_due(session, store(session, messages))
    return list(range(first, session.message_count + 1))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def store(session: Session, messages: Sequence[Received], heap: Heap | None = None) -> Heap:
    """Adds the rows to a session that is locked, and returns its heap with them.

    `heap` spares reading it, for a caller that has it as it now stands.
    """
    now = timezone.now()
    drafts = [replace(r.message, time=r.message.time or now) for r in messages]
    before = heap or recent_heap(session)
    heap = extend(before, drafts)
    added = heap.messages[len(before.messages) :]
    hashes = list(chain(drafts, session.chain))
    for batch in batches(zip(added, messages, hashes, strict=True)):
        rows = [_message_row(session, message, received, hash) for message, received, hash in batch]
        insert(rows)
        parts = [
            _part_row(session, row, part)
            for row, (message, _, _) in zip(rows, batch, strict=True)
            for part in message.parts
        ]
        _credit_inherited_states(session, parts)
        insert(parts)
        index_parts(session, parts)
        session.history_tokens += sum(row.tokens for row in rows)
    cursor = heap.cursor
    session.message_count, session.part_count, session.turn = (
        cursor.message,
        cursor.part,
        cursor.turn,
    )
    session.last_assistant, session.task_end = cursor.assistant, cursor.task_end
    session.open_calls = list(cursor.open_calls)
    session.chain = hashes[-1] if hashes else session.chain
    if messages:
        session.appended, session.archived = now, False
        idle_at = (
            now + timedelta(minutes=heap.policy.idle_minutes) if heap.policy.idle_minutes else None
        )
        resumes = (
            session.paused_until if session.paused_until and session.paused_until > now else None
        )
        session.review_at = min(filter(None, (idle_at, resumes)), default=None)
    return heap


def _message_row(
    session: Session, message: values.Message, received: Received, hash: str
) -> Message:
    return Message(
        session_id=session.id,
        number=message.id,
        role=message.role,
        author=message.author,
        time=message.time or timezone.now(),
        turn=message.turn,
        task=message.task,
        tokens=sum(part.tokens for part in message.parts),
        chain=hash,
        dialect=message.dialect,
        fields=message.fields,
        raw=received.raw,
        source=received.source or None,
        awaits_echo=received.reply,
    )


def _part_row(session: Session, message: Message, part: values.Part) -> Part:
    return Part(
        session_id=session.id,
        message=message,
        number=part.id,
        group=part.group,
        block=part.block,
        kind=part.kind,
        tool=part.tool,
        call_id=part.call_id,
        seal=part.seal,
        tokens=part.tokens,
        body_tokens=part.body_tokens,
        hint=part.hint,
        fields=part.fields,
        text=part.text,
        body=part.body,
        state=part.state,
    )


def _credit_inherited_states(session: Session, parts: list[Part]) -> None:
    """A result that takes its call's state also takes who set it, and why."""
    for part in parts:
        if part.state != values.State.AUTO:
            call = session.parts.values_list("state_by", "state_by_kind", "state_note")
            part.state_by, part.state_by_kind, part.state_note = call.get(number=part.group)
