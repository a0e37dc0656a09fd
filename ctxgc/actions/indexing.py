"""Update the search index. The caller must hold the session's lock."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

from django.db.models import QuerySet

from ctxgc.actions.inserting import Insert, insert_with_orm
from ctxgc.django_internals.prepared import PreparedQuery, QueryArgument
from ctxgc.engine.passages import split_for_search
from ctxgc.models import Part, Passage, Session, Shelf, Summary


class SearchablePart(NamedTuple):
    """The fields of a part that are indexed."""

    part_id: int
    message_number: int
    kind: str
    name: str  # of its tool, or else of its author
    text: str

    @classmethod
    def of(cls, part: Part, text: str) -> "SearchablePart":
        return cls(part.id, part.message.number, part.kind, part.tool or part.message.author, text)


def index_parts(
    session: Session, parts: Iterable[SearchablePart], insert: Insert = insert_with_orm
) -> None:
    """Pass many parts at once: SQLite writes, and later merges, an index segment per statement."""
    ids = _free_ids(session)
    rows = (
        _entry_row(next(ids), place, text, part.message_number, part_id=part.part_id)
        for part in parts
        for place, text in enumerate(split_for_search(part.text, part.kind, part.name))
    )
    insert(Passage, rows)


def reindex_part(session: Session, part: Part, text: str) -> None:
    part.passages.all().delete()
    index_parts(session, [SearchablePart.of(part, text)])


def index_summary(session: Session, summary: Summary) -> None:
    ids, texts = _free_ids(session), enumerate(split_for_search(summary.text))
    rows = [_entry_row(next(ids), n, text, 0, summary_id=summary.id) for n, text in texts]
    insert_with_orm(Passage, rows)


def reindex_summary(session: Session, summary: Summary) -> None:
    summary.passages.all().delete()
    index_summary(session, summary)


def _entry_row(id: int, place: int, text: str, message_number: int, **owner: int) -> dict[str, Any]:
    return {"id": id, "place": place, "text": text, "message_number": message_number, **owner}


def _free_ids(session: Session) -> Iterator[int]:
    """The unused ids in the session's id range. The session's lock makes creating it safe."""
    for shelf in _shelf(session.id):
        return count(next((id for (id,) in _last_used_id(*shelf.ids)), shelf.ids[0]) + 1)
    return count(Shelf.objects.create(session_id=session.id).ids[0] + 1)


@PreparedQuery
def _shelf(session_id: QueryArgument) -> QuerySet[Shelf]:
    return Shelf.objects.filter(session=session_id)


@PreparedQuery
def _last_used_id(first: QueryArgument, last: QueryArgument) -> QuerySet[Passage, tuple[int]]:
    return Passage.objects.filter(id__gte=first, id__lte=last).order_by("-id").values_list("id")[:1]
