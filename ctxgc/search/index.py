"""Query the full-text indexes. They only find matches; ranking is done in Python."""

import json
import re
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import BooleanField, F, Q, QuerySet
from django.db.models.expressions import RawSQL

from ctxgc.models import SearchEntry
from ctxgc.models.search import ID_RANGE_BITS, SEARCH_INDEXES
from ctxgc.search.scope import SearchScope

# A lookup stops at this many rows, newest session first, to bound the cost of a common word.
MAX_MATCHES = 1_000
# One or two characters that start more trigrams than this are common, so a scan finds them fast.
MAX_TRIGRAMS = 300
_PUNCTUATION = re.compile(r"[ -/:-@\[-`{-~]+")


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


def query_index(lookup: IndexQuery, scope: SearchScope) -> list[IndexMatch]:
    if scope.prefetched == []:
        return []
    fetch = _search_sqlite if connection.vendor == "sqlite" else _search_postgresql
    entries = scope.entries
    for literal in lookup.literals:
        entries = entries.filter(_containing(literal))
    scope = replace(scope, entries=entries)
    found: list[IndexMatch] = []
    while True:
        try:
            rows = fetch(lookup, scope)
        except EmptyResultSet:
            return found
        found += rows
        if len(rows) < MAX_MATCHES or len({row.first for row in found}) >= MAX_MATCHES // 2:
            return found
        # A few huge parts filled the limit. Continue with the rows before the last of them.
        scope = replace(scope, ids=(scope.ids[0], rows[-1].first - 1))


def _containing(literal: str) -> Q:
    if connection.vendor != "sqlite" and (len(literal) < 3 or _PUNCTUATION.fullmatch(literal)):
        # With no trigram to look up, ILIKE makes PostgreSQL read its whole index and every text.
        cases = ({letter, letter.lower(), letter.upper()} for letter in literal)
        spellings = sorted(map("".join, product(*cases)))
        return Q(*(Q(text__contains=spelling) for spelling in spellings), _connector=Q.OR)
    if literal.isascii() or literal.lower() == literal.upper():
        return Q(text__icontains=literal)
    return Q(text__iregex=re.escape(literal))  # SQLite's LIKE knows the case of ASCII letters only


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
        expected = {f"index {name}" for name in SEARCH_INDEXES}
        query = "SELECT 'index ' || indexrelid::regclass FROM pg_index WHERE indisvalid"
    with connection.cursor() as cursor:
        cursor.execute(query)
        return sorted(expected - {name for (name,) in cursor.fetchall()})


def _search_postgresql(lookup: IndexQuery, scope: SearchScope) -> list[IndexMatch]:
    entries = scope.entries
    for phrase in lookup.phrases:
        matches = "words @@ phraseto_tsquery('ctxgc', ctxgc_plain(%s))"
        entries = entries.filter(RawSQL(matches, [phrase], BooleanField()))
    return _fetch(entries, scope)


def _fetch(entries: QuerySet[SearchEntry], scope: SearchScope) -> list[IndexMatch]:
    if scope.shelves is not None:
        shelved = entries.alias(shelf=F("id").bitrightshift(ID_RANGE_BITS))
        entries = shelved.filter(shelf__in=scope.shelves.values("id"))
    if scope.prefetched is not None:
        entries = entries.filter(
            RawSQL(*_id_in_sql("ctxgc_passage.id", scope.prefetched), BooleanField())
        )
    rows = entries.filter(id__range=scope.ids).order_by("-id").values_list(*IndexMatch._fields)
    return list(map(IndexMatch._make, rows[:MAX_MATCHES]))


def _id_in_sql(column: str, ids: list[int]) -> tuple[str, list[str]]:
    """A condition with one parameter, however many the ids are."""
    if connection.vendor == "sqlite":
        return f"{column} IN (SELECT value FROM json_each(%s))", [json.dumps(ids)]
    return f"{column} = ANY(%s::bigint[])", [f"{{{json.dumps(ids)[1:-1]}}}"]


def _search_sqlite(lookup: IndexQuery, scope: SearchScope) -> list[IndexMatch]:
    longest = max(lookup.literals, key=len, default="")
    if lookup.phrases:
        table, match = "ctxgc_words", " AND ".join(map(_quoted, lookup.phrases))
    elif scope.prefetched is not None:
        return _fetch(scope.entries, scope)
    elif len(longest) >= 3:
        trigrams = {text[n : n + 3] for text in lookup.literals for n in range(len(text) - 2)}
        table, match = "ctxgc_trigrams", " AND ".join(map(_quoted, trigrams))
    elif not scope.one_session and (starting := _trigrams_starting_with(longest)) is not None:
        table, match = "ctxgc_trigrams", " OR ".join(map(_quoted, starting)) or '""'
    else:
        return _fetch(scope.entries, scope)
    id_sql = "TRUE"
    id_params: list[Any] = []
    if scope.prefetched is not None:  # the + keeps SQLite from asking the index once for each
        id_sql, id_params = _id_in_sql("+hit.rowid", scope.prefetched)
    if scope.shelves is not None:
        ids, shelf_params = scope.shelves.values("id").query.sql_with_params()
        id_sql += f" AND hit.rowid >> {ID_RANGE_BITS} IN ({ids})"
        id_params += shelf_params
    matching = scope.entries.filter(id=RawSQL("hit.rowid", [])).values("id")
    filter_sql, filter_params = matching.query.sql_with_params()
    with connection.cursor() as cursor:
        # CROSS JOIN makes SQLite start from the index, so that it can stop at the limit.
        cursor.execute(
            f"""SELECT id, place, message_number FROM {table} hit
            CROSS JOIN ctxgc_passage ON id = hit.rowid
            WHERE {table} MATCH %s AND hit.rowid BETWEEN %s AND %s
            AND {id_sql} AND EXISTS ({filter_sql})
            ORDER BY hit.rowid DESC LIMIT {MAX_MATCHES}""",
            [match, *scope.ids, *id_params, *filter_params],
        )
        return list(map(IndexMatch._make, cursor.fetchall()))


def _trigrams_starting_with(start: str) -> list[str] | None:
    """The indexed trigrams that begin with one or two characters; None if there are too many."""
    start = start.lower()
    following = "SELECT term FROM ctxgc_trigram_list WHERE term >= {} AND term <= %s LIMIT 1"
    end = start + "\U0010ffff" * 2
    with connection.cursor() as cursor:
        cursor.execute(
            f"""WITH RECURSIVE seen(trigram) AS (
                SELECT ({following.format("%s")}) UNION ALL
                SELECT ({following.format("trigram || char(1)")}) FROM seen WHERE trigram NOTNULL
            ) SELECT trigram FROM seen WHERE trigram NOTNULL LIMIT {MAX_TRIGRAMS}""",
            [start, end, end],
        )
        trigrams = [trigram for (trigram,) in cursor.fetchall()]
    return trigrams if len(trigrams) < MAX_TRIGRAMS else None


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
