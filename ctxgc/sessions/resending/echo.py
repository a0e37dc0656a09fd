"""A recorded reply, when its client first sends it back."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any

from django.db.models import F, QuerySet

from ctxgc.django_internals.prepared import PreparedQuery, QueryArgument
from ctxgc.engine import values
from ctxgc.engine.heap import Heap
from ctxgc.engine.values import Kind
from ctxgc.formats.hash_chain import reply_extras, signature_of
from ctxgc.formats.jsontext import sanitize_json
from ctxgc.formats.values import ReceivedMessage
from ctxgc.models import Message, Part, Session
from ctxgc.sessions.bulk_sql import update_with_sql
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.sharing import own_content


def take_echo(session: Session, heap: Heap, id: int, echo: ReceivedMessage) -> Heap:
    """From now on the reply goes out in the client's form. For a session that is locked.

    A client drops the fields that its provider gives but would not take back, and knows them
    better than we do. The provider's form is kept beside it.
    """
    ((row_id, given),) = _as_given(session.id, id)
    if hooks.screen(session.id).holds(echo.raw):
        _update(row_id, awaits_echo=False, extras=None)
        return heap
    if echo.raw == given:
        _update(row_id, awaits_echo=False)
        return heap
    own_content(session, row_id)
    stored = _parts_of(row_id)
    thoughts = [part for part in stored if part.kind == Kind.THOUGHT]
    fields, changes = dict(echo.message.fields), {}
    for new in (part for part in echo.message.parts if part.kind is Kind.THOUGHT):
        if thought := _same_thought(thoughts, new):
            thoughts.remove(thought)
            changes[thought.number] = _take_form(session, thought, new, heap)
        elif key := new.fields.get("key"):  # the client's own, such as a placeholder
            fields[key] = sanitize_json(echo.raw[key])
    extras = " ".join(sorted(reply_extras(echo.message)))
    _update(row_id, awaits_echo=False, reply=given, raw=echo.raw, fields=fields, extras=extras)
    for kind in (Kind.TEXT, Kind.TOOL_CALL, Kind.OPAQUE):
        blocks = groupby((part for part in stored if part.kind == kind), attrgetter("block"))
        ours = [list(parts) for _, parts in blocks]
        theirs = [part for part in echo.message.parts if part.kind is kind]
        for parts, new in zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ():
            for part in parts:
                changes[part.number] = _take_form(session, part, new, heap)
    messages = list(heap.messages)
    for index, message in enumerate(messages):
        if message.id == id:
            now = tuple(replace(part, **changes.get(part.id, {})) for part in message.parts)
            messages[index] = replace(message, parts=now, fields=fields)
    return replace(heap, messages=tuple(messages))


@PreparedQuery
def _as_given(session_id: QueryArgument, id: QueryArgument) -> QuerySet[Message, tuple[int, Any]]:
    return Message.objects.filter(session=session_id, number=id).values_list("id", "raw")


@PreparedQuery
def _parts_of(row_id: QueryArgument) -> QuerySet[Part]:
    return Part.objects.filter(message=row_id).order_by("number")


def _update(row_id: int, **columns: Any) -> None:
    update_with_sql(Message, list(columns), [{"id": row_id, **columns}])


def _same_thought(stored: Sequence[Part], new: values.Part) -> Part | None:
    """The one under the same name or with the same signature or, failing that, with its text."""
    alike = [part for part in stored if part.seal == new.seal]
    if signature := signature_of(new.body):
        return next((part for part in alike if signature_of(part.body) == signature), None)
    named = (part for part in alike if part.fields.get("key") == new.fields.get("key"))
    worded = (part for part in alike if new.text and part.text.strip() == new.text.strip())
    equal = (part for part in alike if new.body and part.body == new.body)
    return next(equal, None) or next(named, None) or next(worded, None)


def _take_form(session: Session, part: Part, new: values.Part, heap: Heap) -> dict[str, Any]:
    """Returns the values that this changes."""
    form: dict[str, Any] = {"fields": new.fields}
    if part.kind == Kind.THOUGHT:
        form["body"] = new.body
    elif part.kind == Kind.TOOL_CALL and part.text != new.text and not part.revision:
        form |= {"text": new.text, "tokens": heap.meter.count_part(new)}
        growth = form["tokens"] - part.tokens
        session.history_tokens += growth
        session.messages.filter(id=part.message_id).update(tokens=F("tokens") + growth)
    changes = {name: value for name, value in form.items() if getattr(part, name) != value}
    if changes:
        update_with_sql(Part, list(changes), [{"id": part.id, **changes}])
    return changes
