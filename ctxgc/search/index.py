"""Query the full-text indexes. They only find matches; ranking is done in Python."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import BooleanField, F, Q, QuerySet
from django.db.models.expressions import RawSQL

from ctxgc.models import SearchEntry
from ctxgc.models.search import ID_RANGE_BITS, SEARCH_INDEXES
from ctxgc.search.scope import SearchScope, is_among, is_among_sql

# A lookup stops at this many rows, newest session first, to bound the cost of a common word.
MAX_MATCHES = 1_000
# One or two characters that start more trigrams than this are common, so a scan finds them fast.
MAX_TRIGRAMS = 300
# PostgreSQL samples so many of the newest entries, and reads on through at most so many.
SAMPLED_ENTRIES, MAX_WALKED_ENTRIES = 5_000, 200_000
_PUNCTUATION = re.compile(r"[ -/:-@\[-`{-~]+")
_NO_SYMBOL = re.compile(r"[A-Za-z0-9 \n]")
_POSTGRESQL_INDEXES = (*SEARCH_INDEXES, "ctxgc_shelves", "ctxgc_symbols")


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
    fetch = _search_sqlite if connection.vendor == "sqlite" else _search_postgresql
    found: list[IndexMatch] = []
    while True:
        try:
            rows = fetch(lookup, scope, limit)
        except EmptyResultSet:
            return found
        found += rows
        if len(rows) < limit or len({row.first for row in found}) >= enough:
            return found
        # Texts of several entries filled the limit. Go on, but not through the rest of a huge one.
        huge = sum(row.first == rows[-1].first for row in rows) > limit // 10
        scope = replace(scope, ids=(scope.ids[0], (rows[-1].first if huge else rows[-1].id) - 1))


def _containing(literal: str, indexed: bool = False) -> Q:
    if connection.vendor != "sqlite" and (len(literal) < 3 or _PUNCTUATION.fullmatch(literal)):
        # With no trigram to look up, ILIKE makes PostgreSQL read its whole index and every text.
        cases = ({letter, letter.lower(), letter.upper()} for letter in literal)
        spellings = sorted(map("".join, product(*cases)))
        exact = Q(*(Q(text__contains=spelling) for spelling in spellings), _connector=Q.OR)
        return exact & _might_contain(literal, spellings) if indexed else exact
    if literal.isascii() or literal.lower() == literal.upper():
        return Q(text__icontains=literal)
    return Q(text__iregex=re.escape(literal))  # SQLite's LIKE knows the case of ASCII letters only


def _might_contain(literal: str, spellings: list[str]) -> Q:
    """What PostgreSQL's indexes can tell of a literal with no trigram. See `ctxgc_symbols`."""

    def any_of(groups: list[str]) -> Q:
        has_all = 'ctxgc_symbols(ctxgc_passage.text) COLLATE "C" @> string_to_array(%s, NULL)'
        return Q(*(RawSQL(has_all, [each], BooleanField()) for each in groups), _connector=Q.OR)

    if len(literal) == 2 and literal.isascii() and literal.isalnum():
        # With whatever follows, the two make a trigram. The index can try all of ASCII, and the
        # capital of "i", which in Turkish is not.
        followed = RawSQL(
            "upper(ctxgc_passage.text) ~ upper(%s)", [f"{literal}[\x01-\x7fi]"], BooleanField()
        )
        return Q(followed) | any_of(spellings)
    symbols = [_NO_SYMBOL.sub("", spelling) for spelling in spellings]
    return any_of(sorted(set(symbols))) if all(symbols) else Q()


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


def _search_postgresql(lookup: IndexQuery, scope: SearchScope, limit: int) -> list[IndexMatch]:
    """Common matches are found by walking back from the newest entry, and rare ones by an index.

    The indexes have no order, so all that they find is read. The planner can't tell how common a
    phrase or a literal is, so a sample decides.
    """
    if scope.prefetched:
        return _query_postgresql(lookup, scope, limit, len(scope.prefetched))
    if scope.size <= SAMPLED_ENTRIES:
        return _query_postgresql(lookup, scope, limit)
    found = _query_postgresql(lookup, scope, limit, SAMPLED_ENTRIES)
    worth_walking = min(MAX_WALKED_ENTRIES, scope.size // 2)
    if limit * SAMPLED_ENTRIES // worth_walking < len(found) < limit:
        found = _query_postgresql(lookup, scope, limit, MAX_WALKED_ENTRIES)
    return found if len(found) == limit else _query_postgresql(lookup, scope, limit)


def _query_postgresql(
    lookup: IndexQuery, scope: SearchScope, limit: int, walk: int = 0
) -> list[IndexMatch]:
    """Looks in the newest `walk` entries, or else in all by an index."""
    matches = SearchEntry.objects.filter(
        Q(id__range=scope.ids) if scope.prefetched else _in_scope(scope)
    )
    matches = matches.filter(*(_containing(text, indexed=not walk) for text in lookup.literals))
    for phrase in lookup.phrases:
        has_words = "words @@ phraseto_tsquery('ctxgc', ctxgc_plain(%s))"
        matches = matches.filter(RawSQL(has_words, [phrase], BooleanField()))
    matches = matches.order_by("-id" if walk else (F("id") + 0).desc())
    sql, params = matches.values(
        *IndexMatch._fields, "part_id", "summary_id"
    ).query.sql_with_params()
    # Each WITH stands in for the table. OFFSET 0 keeps the filters outside the sort, so that they
    # run in its order and stop at the limit.
    if walk:
        ids: tuple[str, Sequence[Any]] = "id BETWEEN %s AND %s", scope.ids
        ids = is_among_sql("id", scope.prefetched) if scope.prefetched else ids
        newest = f"SELECT * FROM ctxgc_passage WHERE {ids[0]} ORDER BY id DESC LIMIT {walk}"
        sql, params = f"WITH ctxgc_passage AS ({newest}) {sql}", (*ids[1], *params)
    passing, more = scope.entries.values(*IndexMatch._fields)[:limit].query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(f"WITH ctxgc_passage AS ({sql} OFFSET 0) {passing}", [*params, *more])
        return list(map(IndexMatch._make, cursor.fetchall()))


def _in_scope(scope: SearchScope) -> Q:
    """PostgreSQL would read a whole index for each condition, so a + 0 hides the wider one."""
    (first, last), id = scope.ids, "ctxgc_passage.id"
    in_range = Q(id__range=scope.ids)
    if scope.prefetched is not None:
        return in_range & Q(is_among(id, scope.prefetched))
    if scope.shelves is None:
        return in_range
    low, high = first >> ID_RANGE_BITS, last >> ID_RANGE_BITS
    shelves = [shelf for shelf in scope.shelves if low <= shelf <= high]
    if connection.vendor == "sqlite" or 4 * len(shelves) > high - low:
        return in_range & Q(is_among(f"({id} >> {ID_RANGE_BITS}) + 0", shelves))
    in_range = Q(RawSQL(f"{id} + 0 BETWEEN %s AND %s", scope.ids, BooleanField()))
    return in_range & Q(is_among(f"{id} >> {ID_RANGE_BITS}", shelves))


def _scan(entries: QuerySet[SearchEntry], scope: SearchScope, limit: int) -> list[IndexMatch]:
    rows = entries.filter(_in_scope(scope)).order_by("-id").values_list(*IndexMatch._fields)
    return list(map(IndexMatch._make, rows[:limit]))


def _search_sqlite(lookup: IndexQuery, scope: SearchScope, limit: int) -> list[IndexMatch]:
    entries = scope.entries.filter(*map(_containing, lookup.literals))
    longest = max(lookup.literals, key=len, default="")
    if lookup.phrases:
        table, match = "ctxgc_words", " AND ".join(map(_quoted, lookup.phrases))
    elif scope.prefetched is not None:
        return _scan(entries, scope, limit)
    elif len(longest) >= 3:
        trigrams = {text[n : n + 3] for text in lookup.literals for n in range(len(text) - 2)}
        table, match = "ctxgc_trigrams", " AND ".join(map(_quoted, trigrams))
    elif not scope.one_session and (starting := _trigrams_starting_with(longest)) is not None:
        table, match = "ctxgc_trigrams", " OR ".join(map(_quoted, starting)) or '""'
    else:
        return _scan(entries, scope, limit)
    id_sql = "TRUE"
    id_params: list[Any] = []
    if scope.prefetched is not None:  # the + keeps SQLite from asking the index once for each
        id_sql, id_params = is_among_sql("+hit.rowid", scope.prefetched)
    elif scope.shelves is not None:
        id_sql, id_params = is_among_sql(f"hit.rowid >> {ID_RANGE_BITS}", scope.shelves)
    entries_sql, entries_params = entries.values(*IndexMatch._fields).query.sql_with_params()
    with connection.cursor() as cursor:
        # CROSS JOIN makes SQLite start from the index, so that it can stop at the limit.
        cursor.execute(
            f"""SELECT entry.* FROM {table} hit
            CROSS JOIN ({entries_sql}) entry ON entry.id = hit.rowid
            WHERE {table} MATCH %s AND hit.rowid BETWEEN %s AND %s AND {id_sql}
            ORDER BY hit.rowid DESC LIMIT {limit}""",
            [*entries_params, match, *scope.ids, *id_params],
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
