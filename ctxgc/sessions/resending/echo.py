"""A recorded reply, when its client first sends it back."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any

from django.db.models import F

from ctxgc.engine import values
from ctxgc.engine.heap import Heap
from ctxgc.engine.values import Kind
from ctxgc.formats.hash_chain import signature_of
from ctxgc.formats.jsontext import sanitize_json
from ctxgc.formats.values import ReceivedMessage
from ctxgc.models import Part, Session
from ctxgc.sessions.heap import heap_to_send
from ctxgc.sessions.hooks import hooks
from ctxgc.sessions.resending.rehash import extras_column


def take_echo(session: Session, heap: Heap, messages: Sequence[ReceivedMessage]) -> Heap:
    """From now on the reply goes out in the client's form. For a session that is locked.

    A client drops the fields that its provider gives but would not take back, and knows them
    better than we do. The content is the same, and the provider's form is kept beside it.
    """
    held = session.message_count
    rows = session.messages.filter(number=held, awaits_echo=True)
    raws = list(rows.values_list("raw", flat=True)) if held == session.last_assistant else []
    if not raws or (echo := messages[held - 1]).reply:
        return heap
    if hooks.screen(session.id).holds(echo.raw):
        rows.update(awaits_echo=False, extras=None)
        return heap
    if echo.raw == raws[0]:
        rows.update(awaits_echo=False)
        return heap
    stored = list(Part.objects.filter(message__in=rows).order_by("number"))
    thoughts = [part for part in stored if part.kind == Kind.THOUGHT]
    fields, changed = dict(echo.message.fields), False
    for new in (part for part in echo.message.parts if part.kind is Kind.THOUGHT):
        if thought := _same_thought(thoughts, new):
            changed |= _take_form(session, thought, new, heap)
        elif key := new.fields.get("key"):  # the client's own, such as a placeholder
            fields[key] = sanitize_json(echo.raw[key])
    rows.update(
        awaits_echo=False, reply=raws[0], raw=echo.raw, fields=fields, extras=extras_column(echo)
    )
    for kind in (Kind.TEXT, Kind.TOOL_CALL):
        blocks = groupby((part for part in stored if part.kind == kind), attrgetter("block"))
        ours = [list(parts) for _, parts in blocks]
        theirs = [part for part in echo.message.parts if part.kind is kind]
        for parts, new in zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ():
            for part in parts:
                changed |= _take_form(session, part, new, heap)
    if changed or not heap.messages or heap.messages[-1].id != held:
        return heap_to_send(session)
    last = replace(heap.messages[-1], fields=fields)
    return replace(heap, messages=(*heap.messages[:-1], last))


def _same_thought(stored: Sequence[Part], new: values.Part) -> Part | None:
    """The one under the same name or with the same signature or, failing that, with its text."""
    alike = [part for part in stored if part.seal == new.seal]
    if signature := signature_of(new.body):
        return next((part for part in alike if signature_of(part.body) == signature), None)
    named = (part for part in alike if part.fields.get("key") == new.fields.get("key"))
    worded = (part for part in alike if new.text and part.text.strip() == new.text.strip())
    return next(named, None) or next(worded, None)


def _take_form(session: Session, part: Part, new: values.Part, heap: Heap) -> bool:
    """Whether that changes it."""
    form: dict[str, Any] = {"fields": new.fields}
    if part.kind == Kind.THOUGHT:
        form["body"] = new.body
    elif part.kind == Kind.TOOL_CALL and part.text != new.text and not part.revision:
        form |= {"text": new.text, "tokens": heap.meter.count_part(new)}
        growth = form["tokens"] - part.tokens
        session.history_tokens += growth
        session.messages.filter(id=part.message_id).update(tokens=F("tokens") + growth)
    changes = {name: value for name, value in form.items() if getattr(part, name) != value}
    return bool(changes and Part.objects.filter(id=part.id).update(**changes))
