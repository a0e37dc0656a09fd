"""Keeping search in step with a session that is locked."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

from django.db.models import QuerySet

from ctxgc.actions.inserting import Insert, insert_with_orm
from ctxgc.django_internals.prepared import Argument, Prepared
from ctxgc.engine.passages import passages
from ctxgc.models import Part, Passage, Session, Shelf, Summary


class Searchable(NamedTuple):
    """What search reads of a part."""

    part_id: int
    message_number: int
    kind: str
    name: str  # of its tool, or else of its author
    text: str

    @classmethod
    def of(cls, part: Part, text: str) -> "Searchable":
        message = part.message
        name = part.tool or message.author
        return cls(part.id, message.number, part.kind, name, text)


def index_parts(
    session: Session, parts: Iterable[Searchable], insert: Insert = insert_with_orm
) -> None:
    """Many at once cost less: SQLite writes, and later merges, a piece of index per statement."""
    ids = _free_ids(session)
    rows = (
        _passage(next(ids), place, text, part.message_number, part_id=part.part_id)
        for part in parts
        for place, text in enumerate(passages(part.text, part.kind, part.name))
    )
    insert(Passage, rows)


def reindex_part(session: Session, part: Part, text: str) -> None:
    part.passages.all().delete()
    index_parts(session, [Searchable.of(part, text)])


def index_summary(session: Session, summary: Summary) -> None:
    ids, texts = _free_ids(session), enumerate(passages(summary.text))
    rows = [_passage(next(ids), n, text, 0, summary_id=summary.id) for n, text in texts]
    insert_with_orm(Passage, rows)


def reindex_summary(session: Session, summary: Summary) -> None:
    summary.passages.all().delete()
    index_summary(session, summary)


def _passage(id: int, place: int, text: str, message_number: int, **of: int) -> dict[str, Any]:
    return {"id": id, "place": place, "text": text, "message_number": message_number, **of}


def _free_ids(session: Session) -> Iterator[int]:
    """The ids that are left on the session's shelf. Its lock keeps others from making one."""
    for shelf in _shelf(session.id):
        return count(next((id for (id,) in _last_used(*shelf.ids)), shelf.ids[0]) + 1)
    return count(Shelf.objects.create(session_id=session.id).ids[0] + 1)


@Prepared
def _shelf(session_id: Argument) -> QuerySet[Shelf]:
    return Shelf.objects.filter(session=session_id)


@Prepared
def _last_used(first: Argument, last: Argument) -> QuerySet[Passage, tuple[int]]:
    return Passage.objects.filter(id__gte=first, id__lte=last).order_by("-id").values_list("id")[:1]
