"""Find matches on PostgreSQL: common ones by walking back from the newest entry, others by index.

The index has no order, so all that it finds is read. The planner can't tell how common a phrase or
a literal is, so a sample decides.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from django.db import connection
from django.db.models import BooleanField, F, Q
from django.db.models.expressions import RawSQL

from ctxgc.models import SearchEntry
from ctxgc.models.search import ID_RANGE_BITS
from ctxgc.search.scope import MATCH_COLUMNS, SearchScope, as_array, is_among, is_among_sql

SAMPLED_ENTRIES = 5_000
# Reading a row that the index has found takes as long as walking past this many.
INDEXED_ROW_COST = 8

_PUNCTUATION = re.compile(r"[ -/:-@\[-`{-~]+")
_NO_SYMBOL = re.compile(r"[A-Za-z0-9 \n]")


def find_matches(
    phrases: Sequence[str], literals: Sequence[str], scope: SearchScope, limit: int
) -> list[Any]:
    def query(walk: int = 0) -> list[Any]:
        conditions = _has_words(phrases, "phraseto_tsquery") & _has_labels(scope.labels)
        conditions &= Q(*(_containing(literal, indexed=not walk) for literal in literals))
        return _newest(conditions, scope, limit, walk)

    def index_cost(sampled_rows: int) -> int:
        return INDEXED_ROW_COST * sampled_rows * scope.size // SAMPLED_ENTRIES

    if scope.prefetched:
        return query(len(scope.prefetched))
    found = query(SAMPLED_ENTRIES) if scope.size > SAMPLED_ENTRIES else []
    if 0 < len(found) < limit:
        walk, cost = limit * SAMPLED_ENTRIES // len(found), index_cost(len(found))
        if walk > cost and phrases and not literals:
            # The index knows nothing of the words' order or of fates, so it finds more than these.
            loose = _has_words(phrases, "plainto_tsquery") & _has_labels(scope.labels)
            unfiltered = replace(scope, entries=SearchEntry.objects.all())
            cost = index_cost(len(_newest(loose, unfiltered, limit, SAMPLED_ENTRIES)))
        if walk <= cost:
            found = query(3 * walk)
    return found if len(found) == limit else query()


def _newest(conditions: Q, scope: SearchScope, limit: int, walk: int) -> list[Any]:
    """Looks in the newest `walk` entries, or else in all by the index."""
    # Each WITH stands in for the table. OFFSET 0 keeps the filters outside the sort, so that they
    # run in its order and stop at the limit.
    matches = SearchEntry.objects.filter(conditions)
    if not walk:
        matches = matches.filter(_in_scope(scope)).order_by((F("id") + 0).desc())
    sql, params = matches.values(*MATCH_COLUMNS, "part_id", "summary_id").query.sql_with_params()
    if walk:
        entries, own = _newest_first(scope)
        sql, params = f"WITH ctxgc_passage AS ({entries} LIMIT {walk}) {sql}", (*own, *params)
    passing, more = scope.entries.values(*MATCH_COLUMNS)[:limit].query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(f"WITH ctxgc_passage AS ({sql} OFFSET 0) {passing}", [*params, *more])
        return list(cursor.fetchall())


def _newest_first(scope: SearchScope) -> tuple[str, list[Any]]:
    """A query for all the entries of the scope's sessions, or for those that were prefetched."""
    entries = "SELECT * FROM ctxgc_passage WHERE {} AND id BETWEEN %s AND %s ORDER BY id DESC"
    if scope.prefetched:
        among, params = is_among_sql("id", scope.prefetched)
        return entries.format(among), [*params, *scope.ids]
    if scope.shelves is None:
        return entries.format("TRUE"), [*scope.ids]
    own = entries.format(f"id >= shelf << {ID_RANGE_BITS} AND id < (shelf + 1) << {ID_RANGE_BITS}")
    sql = f"SELECT own.* FROM unnest(%s::bigint[]) shelf, LATERAL ({own}) own"
    return sql, [as_array(scope.shelves[::-1]), *scope.ids]


def _in_scope(scope: SearchScope) -> Q:
    """PostgreSQL would read a whole index for each condition, so a + 0 hides the wider one."""
    if scope.shelves is None:
        return Q(id__range=scope.ids)
    low, high = (id >> ID_RANGE_BITS for id in scope.ids)
    shelf = f"(ctxgc_passage.id >> {ID_RANGE_BITS})"
    if 4 * len(scope.shelves) > high - low:
        return Q(is_among(f"{shelf} + 0", scope.shelves), id__range=scope.ids)
    in_range = _where("ctxgc_passage.id + 0 BETWEEN %s AND %s", *scope.ids)
    return in_range & Q(is_among(shelf, scope.shelves))


def _has_words(phrases: Sequence[str], parser: str) -> Q:
    return Q(*(_where(f"words @@ {parser}('ctxgc', ctxgc_plain(%s))", each) for each in phrases))


def _has_labels(labels: Sequence[str]) -> Q:
    has_all = """string_to_array(labels, ' ') COLLATE "C" @> %s::text[]"""
    return _where(has_all, list(labels)) if labels else Q()


def _containing(literal: str, indexed: bool) -> Q:
    if len(literal) >= 3 and not _PUNCTUATION.fullmatch(literal):
        # Beyond ASCII, `icontains` is a regular expression that the index does not serve.
        pattern = f"%{connection.ops.prep_for_like_query(literal)}%"
        return _where("upper(ctxgc_passage.text) LIKE upper(%s)", pattern)
    # With no trigram to look up, ILIKE makes PostgreSQL read its whole index and every text.
    cases = ({letter, letter.lower(), letter.upper()} for letter in literal)
    spellings = sorted(map("".join, product(*cases)))
    exact = Q(*(Q(text__contains=spelling) for spelling in spellings), _connector=Q.OR)
    return exact & _might_contain(literal, spellings) if indexed else exact


def _might_contain(literal: str, spellings: list[str]) -> Q:
    """What the index can tell of a literal with no trigram. See `ctxgc_symbols`."""

    def any_of(groups: list[str]) -> Q:
        has_all = 'ctxgc_symbols(ctxgc_passage.text) COLLATE "C" @> string_to_array(%s, NULL)'
        return Q(*(_where(has_all, each) for each in groups), _connector=Q.OR)

    if len(literal) == 2 and literal.isascii() and literal.isalnum():
        # With whatever follows, the two make a trigram. The index can try all of ASCII, and the
        # capital of "i", which in Turkish is not.
        followed = _where("upper(ctxgc_passage.text) ~ upper(%s)", f"{literal}[\x01-\x7fi]")
        return followed | any_of(spellings)
    symbols = [_NO_SYMBOL.sub("", spelling) for spelling in spellings]
    return any_of(sorted(set(symbols))) if all(symbols) else Q()


def _where(sql: str, *params: Any) -> Q:
    return Q(RawSQL(sql, params, BooleanField()))
