"""Keeping search in step with a session that is locked."""

from collections.abc import Iterable, Iterator

from django.db.models import Max

from ctxgc.actions.inserting import insert
from ctxgc.engine.passages import passages
from ctxgc.models import Part, Passage, Session, Shelf, Summary
from ctxgc.queries.lookups import batches


def index_parts(session: Session, parts: Iterable[Part]) -> None:
    _shelve(session, (passage for part in parts for passage in _passages_of(part, part.text)))


def reindex_part(session: Session, part: Part, text: str) -> None:
    part.passages.all().delete()
    _shelve(session, _passages_of(part, text))


def index_summary(session: Session, summary: Summary) -> None:
    texts = enumerate(passages(summary.text))
    _shelve(
        session, (Passage(summary=summary, message_number=0, place=n, text=t) for n, t in texts)
    )


def _passages_of(part: Part, text: str) -> Iterator[Passage]:
    message = part.message
    for place, passage in enumerate(passages(text, part.kind, part.tool or message.author)):
        yield Passage(part_id=part.id, message_number=message.number, place=place, text=passage)


def _shelve(session: Session, rows: Iterable[Passage]) -> None:
    last = _last_id(session)
    for batch in batches(rows):
        for row in batch:
            row.id = last = last + 1
        insert(batch)


def _last_id(session: Session) -> int:
    if not hasattr(session, "shelf"):  # the session's lock keeps anyone else from making it
        return Shelf.objects.create(session=session).ids[0]
    ids = session.shelf.ids
    last: int | None = Passage.objects.filter(id__range=ids).aggregate(id=Max("id"))["id"]
    return last or ids[0]
