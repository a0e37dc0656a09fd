"""A recorded reply, when its client first sends it back."""

from collections.abc import Sequence

from ctxgc.engine.values import Kind
from ctxgc.formats.values import Received
from ctxgc.models import Part, Session


def take_echo(session: Session, messages: Sequence[Received]) -> None:
    """From now on the reply goes out in the client's form. For a session that is locked.

    A client drops the fields that its provider gives but would not take back, and knows them
    better than we do. The content is the same, and the provider's form is kept beside it.
    """
    held = session.message_count
    row = session.messages.filter(number=held, awaits_echo=True).first()
    if row is None or (echo := messages[held - 1]).reply:
        return
    row.awaits_echo = False
    if echo.raw != row.raw:
        row.reply, row.raw, row.fields = row.raw, echo.raw, echo.message.fields
        stored = list(row.parts.order_by("number").values_list("id", "kind", "block"))
        for kind in (Kind.TEXT, Kind.TOOL_CALL):
            blocks = sorted({block for _, each, block in stored if each == kind})
            theirs = [part.fields for part in echo.message.parts if part.kind is kind]
            for block, fields in (
                zip(blocks, theirs, strict=False) if len(blocks) == len(theirs) else ()
            ):
                Part.objects.filter(message=row, block=block).update(fields=fields)
    row.save(update_fields=["awaits_echo", "reply", "raw", "fields"])
