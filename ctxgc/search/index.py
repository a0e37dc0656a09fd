"""Query the full-text indexes. They only find matches; ranking is done in Python."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from django.db import connection

from ctxgc.models import SearchEntry
from ctxgc.models.search import SEARCH_INDEXES
from ctxgc.search import postgresql, sqlite
from ctxgc.search.scope import SearchScope

# A lookup stops at this many rows, newest session first, to bound the cost of a common word.
MAX_MATCHES = 1_000
_POSTGRESQL_INDEXES = ("ctxgc_search", "ctxgc_shelves")


@dataclass(frozen=True, slots=True)
class IndexQuery:
    """Matches the search entries that contain all of these phrases and literals."""

    phrases: tuple[str, ...] = ()  # space-separated words, matched by their stems
    literals: tuple[str, ...] = ()


class IndexMatch(NamedTuple):
    id: int
    place: int
    message_number: int

    @property
    def first(self) -> int:
        """The id of the first entry of the same part or summary, used as that text's key."""
        return self.id - self.place


def query_index(lookup: IndexQuery, scope: SearchScope, texts: int = 0) -> list[IndexMatch]:
    """The newest matches: `MAX_MATCHES` entries or, if given, those of at least `texts` texts."""
    limit, enough = (texts * 5 // 4, texts) if texts else (MAX_MATCHES, MAX_MATCHES // 2)
    if scope.prefetched == []:
        return []
    find = (sqlite if connection.vendor == "sqlite" else postgresql).find_matches
    found: list[IndexMatch] = []
    while True:
        rows = list(map(IndexMatch._make, find(lookup.phrases, lookup.literals, scope, limit)))
        found += rows
        if len(rows) < limit or len({row.first for row in found}) >= enough:
            return found
        # Texts of several entries filled the limit. Go on, but not through the rest of a huge one.
        huge = sum(row.first == rows[-1].first for row in rows) > limit // 10
        scope = replace(scope, ids=(scope.ids[0], (rows[-1].first if huge else rows[-1].id) - 1))


def is_indexed(entry: SearchEntry) -> bool:
    """Whether both indexes find the entry by one of its words. True if it has no plain word."""
    word = re.search(r"(?<!\S)[A-Za-z]{3,30}(?!\S)", entry.text)
    scope = SearchScope(SearchEntry.objects.all(), (entry.id, entry.id), None, 1)
    lookups = (IndexQuery(phrases=(word[0],)), IndexQuery(literals=(word[0],))) if word else ()
    return all(query_index(lookup, scope) for lookup in lookups)


def missing_index_objects() -> list[str]:
    """The search triggers (SQLite) or indexes (PostgreSQL) that the database lacks."""
    if connection.vendor == "sqlite":
        events = ("insert", "delete", "update")
        expected = {f"trigger {name}_{event}" for name in SEARCH_INDEXES for event in events}
        query = "SELECT type || ' ' || name FROM sqlite_master"
    else:
        expected = {f"index {name}" for name in _POSTGRESQL_INDEXES}
        query = "SELECT 'index ' || indexrelid::regclass FROM pg_index WHERE indisvalid"
    with connection.cursor() as cursor:
        cursor.execute(query)
        return sorted(expected - {name for (name,) in cursor.fetchall()})
