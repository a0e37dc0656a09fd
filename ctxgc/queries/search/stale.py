"""Find parts and summaries whose search entries are missing or out of date."""

from collections import defaultdict
from collections.abc import Iterator

from ctxgc.engine.passages import split_for_search
from ctxgc.models import Passage, Session
from ctxgc.queries.lookups import batches


def stale_parts(session: Session) -> Iterator[int]:
    """Yields row ids, not part numbers."""
    for ids in batches(session.parts.order_by("number").values_list("id", flat=True)):
        stored = _stored_entries("part", ids)
        rows = session.parts.values_list("id", "text", "kind", "tool", "message__author")
        for id, text, kind, tool, author in rows.filter(id__in=ids):
            if stored[id] != list(split_for_search(text, kind, tool or author)):
                yield id


def stale_summaries(session: Session) -> Iterator[int]:
    for batch in batches(session.summaries.values_list("id", "text")):
        stored = _stored_entries("summary", [id for id, _ in batch])
        yield from (id for id, text in batch if stored[id] != list(split_for_search(text)))


def _stored_entries(owner: str, ids: list[int]) -> dict[int, list[str]]:
    texts = defaultdict(list)
    rows = Passage.objects.filter(**{f"{owner}__in": ids}).order_by("place")
    for id, text in rows.values_list(owner, "text"):
        texts[id].append(text)
    return texts
