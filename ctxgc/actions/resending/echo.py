"""A recorded reply, when its client first sends it back."""

from collections.abc import Sequence
from dataclasses import replace

from ctxgc.engine.heap import Heap
from ctxgc.engine.values import Kind
from ctxgc.formats.purge.scrubbing import holds
from ctxgc.formats.values import Received
from ctxgc.models import Part, Session
from ctxgc.queries.heap import heap_to_send
from ctxgc.queries.purge.screen import banned_strings


def take_echo(session: Session, heap: Heap, messages: Sequence[Received]) -> Heap:
    """From now on the reply goes out in the client's form. For a session that is locked.

    A client drops the fields that its provider gives but would not take back, and knows them
    better than we do. The content is the same, and the provider's form is kept beside it.
    """
    held = session.message_count
    rows = session.messages.filter(number=held, awaits_echo=True)
    raws = list(rows.values_list("raw", flat=True)) if held == session.last_assistant else []
    if not raws or (echo := messages[held - 1]).reply:
        return heap
    if echo.raw == raws[0] or holds(echo.raw, banned_strings(session.id)):
        rows.update(awaits_echo=False)
        return heap
    rows.update(awaits_echo=False, reply=raws[0], raw=echo.raw, fields=echo.message.fields)
    parts = Part.objects.filter(message__session=session, message__number=held)
    stored = {
        block: (kind, fields)
        for block, kind, fields in parts.values_list("block", "kind", "fields")
    }
    changed = False
    for kind in (Kind.TEXT, Kind.TOOL_CALL, Kind.THOUGHT):
        ours = [(block, fields) for block, (each, fields) in sorted(stored.items()) if each == kind]
        theirs = [part.fields for part in echo.message.parts if part.kind is kind]
        for (block, old), new in zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ():
            if old != new:
                changed = bool(parts.filter(block=block).update(fields=new))
    if changed or not heap.messages or heap.messages[-1].id != held:
        return heap_to_send(session)
    last = replace(heap.messages[-1], fields=echo.message.fields)
    return replace(heap, messages=(*heap.messages[:-1], last))
