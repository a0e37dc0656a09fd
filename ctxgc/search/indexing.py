"""Updates the search index of a locked session, and finds entries that are out of date."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from django.db.models import QuerySet

from ctxgc.django_internals.prepared import PlannedQuery, PreparedQuery, QueryArgument
from ctxgc.models import Part, SearchEntry, Session, Shelf, Summary
from ctxgc.search.entries import split_for_search
from ctxgc.search.labels import SUMMARY_LABEL, part_labels
from ctxgc.sessions.bulk_sql import insert_with_sql
from ctxgc.sessions.hooks import SearchablePart
from ctxgc.sessions.lookups import batches


def index_parts(session: Session, parts: Iterable[SearchablePart]) -> None:
    """Pass many parts at once: SQLite writes, and later merges, an index segment per statement."""
    ids = _free_ids(session)
    rows = (
        _entry_row(next(ids), place, text, part.message_number, part_id=part.part_id, labels=labels)
        for part in parts
        for labels in [" ".join(part_labels(part.role, part.kind, part.tool))]
        for place, text in enumerate(
            split_for_search(part.text, part.kind, part.tool or part.author)
        )
    )
    insert_with_sql(SearchEntry, rows)


def reindex_part(session: Session, part: Part, text: str) -> None:
    part.search_entries.all().delete()
    index_parts(session, [SearchablePart.of(part, text)])


def index_summary(session: Session, summary: Summary) -> None:
    ids, texts = _free_ids(session), enumerate(split_for_search(summary.text))
    own = {"summary_id": summary.id, "labels": SUMMARY_LABEL}
    insert_with_sql(SearchEntry, [_entry_row(next(ids), n, text, 0, **own) for n, text in texts])


def reindex_summary(session: Session, summary: Summary) -> None:
    summary.search_entries.all().delete()
    index_summary(session, summary)


def _entry_row(id: int, place: int, text: str, message_number: int, **own: Any) -> dict[str, Any]:
    return {"id": id, "place": place, "text": text, "message_number": message_number, **own}


def _free_ids(session: Session) -> Iterator[int]:
    """The unused ids in the session's id range. The session's lock makes creating it safe."""
    for shelf in _shelf(session.id):
        return count(next((id for (id,) in _last_used_id(*shelf.ids)), shelf.ids[0]) + 1)
    return count(Shelf.objects.create(session_id=session.id).ids[0] + 1)


@PlannedQuery
def _shelf(session_id: QueryArgument) -> QuerySet[Shelf]:
    return Shelf.objects.filter(session=session_id)


@PreparedQuery
def _last_used_id(first: QueryArgument, last: QueryArgument) -> QuerySet[SearchEntry, tuple[int]]:
    return (
        SearchEntry.objects.filter(id__gte=first, id__lte=last)
        .order_by("-id")
        .values_list("id")[:1]
    )


def stale_parts(session: Session) -> Iterator[int]:
    """Yields row ids, not part numbers."""
    for ids in batches(
        session.parts.filter(shared=None).order_by("number").values_list("id", flat=True)
    ):
        stored = _stored_entries("part", ids)
        columns = ("id", "text", "kind", "tool", "message__author", "message__role")
        rows = session.parts.filter(id__in=ids).values_list(*columns)
        for id, text, kind, tool, author, role in rows:
            labels = " ".join(part_labels(role, kind, tool))
            if stored[id] != [(t, labels) for t in split_for_search(text, kind, tool or author)]:
                yield id


def stale_summaries(session: Session) -> Iterator[int]:
    for batch in batches(session.summaries.values_list("id", "text")):
        stored = _stored_entries("summary", [id for id, _ in batch])
        for id, text in batch:
            if stored[id] != [(piece, SUMMARY_LABEL) for piece in split_for_search(text)]:
                yield id


def _stored_entries(owner: str, ids: list[int]) -> dict[int, list[tuple[str, str]]]:
    """The text and the labels of each owner's entries."""
    entries = defaultdict(list)
    rows = SearchEntry.objects.filter(**{f"{owner}__in": ids}).order_by("place")
    for id, text, labels in rows.values_list(owner, "text", "labels"):
        entries[id].append((text, labels))
    return entries
