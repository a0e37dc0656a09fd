"""Appending to a history."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Any

from django.utils import timezone

from ctxgc.engine import values
from ctxgc.engine.heap import Heap
from ctxgc.engine.intake import append_to_heap
from ctxgc.errors import Refused
from ctxgc.formats.hash_chain import Identity, chain_fingerprints, identify
from ctxgc.formats.render import with_loaded_tools
from ctxgc.formats.values import ReceivedMessage
from ctxgc.models import Message, Part, Receipt, Session
from ctxgc.sessions.bulk_sql import insert_with_sql
from ctxgc.sessions.heap_cache import cached_heap
from ctxgc.sessions.hooks import SearchablePart, hooks
from ctxgc.sessions.long_writes import staging
from ctxgc.sessions.resending.rehash import hash_columns
from ctxgc.sessions.spending import charge_for_reply
from ctxgc.sessions.writing import collect_if_due, writing

# Storing this much takes about a twentieth of a second. A message costs as much as some text does.
LONG_CHARS, MESSAGE_CHARS = 100_000, 400


def append(
    session_id: str, messages: Sequence[ReceivedMessage], idempotency_key: str = ""
) -> list[int]:
    """Stores the messages, collects if that is now due, and returns their ids.

    A second call with the same key stores nothing, and returns the same ids.
    """
    with writing(session_id) as session:
        first = session.message_count + 1
        receipt = None
        if idempotency_key:
            with staging(session, long=is_long(messages)):
                receipt = _receipt(session, messages, idempotency_key)
            if receipt.pk:
                return list(range(receipt.first_message, receipt.first_message + len(messages)))
        session.live = session.live or bool(messages)
        charge_for_reply(session, messages)
        collect_if_due(session, store(session, messages))
        if receipt:
            receipt.save()
    return list(range(first, session.message_count + 1))


def size_of(received: ReceivedMessage) -> int:
    return MESSAGE_CHARS + sum(len(part.text) for part in received.message.parts)


def is_long(messages: Iterable[ReceivedMessage]) -> bool:
    """Whether storing them would keep other writers waiting."""
    return any(size > LONG_CHARS for size in accumulate(map(size_of, messages)))


def _receipt(session: Session, messages: Sequence[ReceivedMessage], key: str) -> Receipt:
    """The stored one if the key has been used, or else one to save."""
    content = _digest(
        [received.raw for received in hooks.screen(session.id).scrub_messages(messages)]
    )
    receipt = session.receipts.filter(key_digest=_digest(key)).first() or Receipt(
        session=session,
        key_digest=_digest(key),
        content_digest=content,
        first_message=session.message_count + 1,
    )
    if receipt.content_digest not in (content, ""):  # a purge empties it
        raise Refused("this idempotency key was used for other messages")
    return receipt


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def store(
    session: Session,
    messages: Sequence[ReceivedMessage],
    heap: Heap | None = None,
    hashes: Sequence[tuple[str, Identity]] = (),
    screened: Sequence[ReceivedMessage] = (),
) -> Heap:
    """Adds the rows to a session that is locked, and returns its heap with them.

    A caller passes what it has already: the `heap` as it now stands, each message's `hashes` in
    the client's whole history, and the messages `screened` for what was purged.
    """
    with staging(session, long=is_long(messages)):
        heap = heap or cached_heap(session, locked=True)
        if not messages:
            return heap
        if not hashes:
            identities = [identify(received.message) for received in messages]
            chain = chain_fingerprints((each.fingerprint for each in identities), session.chain)
            hashes = list(zip(chain, identities, strict=True))
        kept, now = screened or hooks.screen(session.id).scrub_messages(messages), timezone.now()
        drafts = (r.message if r.message.time else replace(r.message, time=now) for r in kept)
        heap = append_to_heap(
            heap, (with_loaded_tools(m, session.tools, heap.meter) for m in drafts)
        )
        added = heap.messages[-len(messages) :]
        _move_cursor(session, heap, added, now)
        columns = hash_columns(session, messages, kept, hashes)
        rows = (_message_row(session, *each) for each in zip(added, kept, columns, strict=True))
        _store_parts(session, added, insert_with_sql(Message, rows))
        return heap


def _move_cursor(
    session: Session, heap: Heap, added: Sequence[values.Message], now: datetime
) -> None:
    """Moves the session's cursor and totals past the messages that were added to its heap."""
    session.history_tokens += sum(part.tokens for message in added for part in message.parts)
    cursor = heap.cursor
    session.message_count, session.part_count = cursor.message, cursor.part
    session.turn = cursor.turn
    session.last_assistant, session.task_end = cursor.assistant, cursor.task_end
    session.open_calls = list(cursor.open_calls)
    session.appended, session.archived = now, False
    idle = timedelta(minutes=heap.policy.idle_minutes)
    idle_at = now + idle if idle and session.scheduled else None
    resumes = session.paused_until if session.paused else None
    session.review_at = min(filter(None, (idle_at, resumes)), default=None)


def _store_parts(session: Session, messages: Sequence[values.Message], row_ids: list[int]) -> None:
    parts = [
        (message, id, part)
        for message, id in zip(messages, row_ids, strict=True)
        for part in message.parts
    ]
    part_ids = insert_with_sql(Part, (_part_row(session, id, part) for _, id, part in parts))
    searchables = (
        SearchablePart(id, m.id, m.role, m.author, part.kind, part.tool, part.text)
        for (m, _, part), id in zip(parts, part_ids, strict=True)
    )
    hooks.index_parts(session, searchables)


def _message_row(
    session: Session, message: values.Message, received: ReceivedMessage, hashes: dict[str, Any]
) -> dict[str, Any]:
    return {
        "session_id": session.id,
        "number": message.id,
        "role": message.role,
        "author": message.author,
        "time": message.time,
        "turn": message.turn,
        "task": message.task,
        "tokens": sum(part.tokens for part in message.parts),
        **hashes,
        "dialect": message.dialect,
        "fields": message.fields,
        "raw": received.raw,
        "source": received.source or None,
        "awaits_echo": received.reply,
    }


def _part_row(session: Session, message_id: int, part: values.Part) -> dict[str, Any]:
    row = {
        "session_id": session.id,
        "message_id": message_id,
        "number": part.id,
        "group": part.group,
        "block": part.block,
        "kind": part.kind,
        "tool": part.tool,
        "call_id": part.call_id,
        "seal": part.seal,
        "tokens": part.tokens,
        "body_tokens": part.body_tokens,
        "hint": part.hint,
        "fields": part.fields,
        "text": part.text,
        "body": part.body,
        "state": part.state,
    }
    if part.state != values.State.AUTO:
        # A result that takes its call's state also takes who set it, and why.
        row |= session.parts.values("state_by", "state_by_kind", "state_note").get(
            number=part.group
        )
    return row
