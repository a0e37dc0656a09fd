"""Read and export a session's whole history."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from ctxgc.engine.order import sort_key
from ctxgc.engine.values import Dialect, Reason, Role
from ctxgc.formats import markdown
from ctxgc.formats.render import render_history
from ctxgc.formats.values import ORIGINAL, Json, ReceivedMessage
from ctxgc.models import Message, Part, Revision, Run, Session
from ctxgc.sessions.heap import load_messages
from ctxgc.sessions.lookups import BATCH_SIZE


def export_json(session: Session, dialect: Dialect, *, revised: bool = False) -> Json:
    history = read_history(session, revised=revised)
    mended = session.messages.filter(source__startswith=f'{{"{ORIGINAL}"')
    if sources := dict(mended.values_list("number", "source")):
        history = (replace(each, source=sources.get(each.message.id)) for each in history)
    return render_history(history, session.envelope, Dialect(session.dialect), dialect)


def export_markdown(session: Session, *, revised: bool = False) -> str:
    return markdown.render_history(
        markdown_heading(session), read_history(session, revised=revised)
    )


def markdown_heading(session: Session) -> markdown.MarkdownHeader:
    return markdown.MarkdownHeader(
        id=session.id,
        title=session.title,
        model=session.model,
        time=session.updated,
        messages=session.message_count,
        tokens=session.history_tokens,
        version=session.summary_number,
    )


def read_history(
    session: Session, *, revised: bool = False, ids: range | None = None
) -> Iterator[ReceivedMessage]:
    """Each message as received or, with `revised`, as edited. Edited ones have no raw JSON.

    Those that the client has replaced are left out. Those that it has only trimmed are not.
    """
    history = _in_id_order(session, revised, ids)
    if not session.order:
        return history
    key = sort_key(session.order)
    return iter(sorted(history, key=lambda each: key(each.message.id)))


def _in_id_order(session: Session, revised: bool, ids: range | None) -> Iterator[ReceivedMessage]:
    end = min(ids[-1], session.message_count) if ids else session.message_count
    for first in range(ids[0] if ids else 1, end + 1, BATCH_SIZE):
        last = min(first + BATCH_SIZE - 1, end)
        rows = Message.objects.filter(session=session, number__range=(first, last))
        rows = rows.exclude(dropped=Reason.REPLACED)
        raws = dict(rows.values_list("number", "raw"))
        edits = Revision.objects.filter(part__message__in=rows, number=0)
        edits = edits.exclude(replaced_by__kind=Run.Kind.RESEND)  # `raw` has that text
        originals = dict(edits.values_list("part__number", "text"))
        for message in load_messages(Part.objects.filter(message__in=rows)):
            if not any(part.id in originals for part in message.parts):
                yield ReceivedMessage(message, raws[message.id])
            elif revised:
                yield ReceivedMessage(message, {})
            else:
                parts = tuple(replace(p, text=originals.get(p.id, p.text)) for p in message.parts)
                yield ReceivedMessage(replace(message, parts=parts), raws[message.id])


@dataclass(frozen=True, slots=True)
class MessageHeading:
    """A message without its parts."""

    number: int
    role: Role
    author: str
    time: datetime
