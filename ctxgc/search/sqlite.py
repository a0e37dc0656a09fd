"""Find matches in SQLite's two FTS5 indexes, which give them newest first."""

from collections.abc import Sequence
from typing import Any

from django.db import connection
from django.db.models import Q

from ctxgc.models.search import ID_RANGE_BITS
from ctxgc.search.scope import MATCH_COLUMNS, SearchScope, is_among_sql

# One or two characters that start more trigrams than this are common, so a scan finds them fast.
MAX_TRIGRAMS = 300


def find_matches(
    phrases: Sequence[str], literals: Sequence[str], scope: SearchScope, limit: int
) -> list[Any]:
    # The trigram index has no positions or columns, so what it finds is checked against the row.
    entries = scope.entries.filter(
        *(Q(labels__contains=label) for label in scope.labels),
        *(Q(text__icontains=literal) for literal in literals),
    )
    sql, params = entries.values(*MATCH_COLUMNS).query.sql_with_params()
    if phrases:
        table, wanted = "ctxgc_words", [*map(_quoted, (*phrases, *scope.labels))]
    else:
        table, wanted = "ctxgc_trigrams", _trigram_conditions(literals, scope)
    if wanted:
        # CROSS JOIN makes SQLite start from the index, so that it can stop at the limit.
        source = f"{table}(%s) hit CROSS JOIN ({sql}) entry ON entry.id = hit.rowid"
        id, params = "hit.rowid", (" AND ".join(wanted), *params)
    else:
        id, source = "entry.id", f"({sql}) entry"
    among: tuple[str, list[str]] = "TRUE", []
    if scope.prefetched is not None:  # the + keeps SQLite from asking the index once for each
        among = is_among_sql(f"+{id}" if wanted else id, scope.prefetched)
    elif scope.shelves is not None:
        among = is_among_sql(f"{id} >> {ID_RANGE_BITS}", scope.shelves)
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT entry.* FROM {source} WHERE {id} BETWEEN %s AND %s AND {among[0]}"
            f" ORDER BY {id} DESC LIMIT {limit}",
            [*params, *scope.ids, *among[1]],
        )
        return list(cursor.fetchall())


def _trigram_conditions(literals: Sequence[str], scope: SearchScope) -> list[str]:
    """Empty if it is quicker to read the entries themselves."""
    if scope.prefetched is not None:
        return []
    trigrams = {text[n : n + 3] for text in literals for n in range(len(text) - 2)}
    conditions = [*map(_quoted, (*trigrams, *scope.labels))]
    if not trigrams and not scope.one_session:
        starting = _trigrams_starting_with(max(literals, key=len, default=""))
        if len(starting) < MAX_TRIGRAMS:
            conditions.append(f"({' OR '.join(map(_quoted, starting or ['']))})")
    return conditions


def _trigrams_starting_with(start: str) -> list[str]:
    """The indexed trigrams that begin with one or two characters, up to `MAX_TRIGRAMS`."""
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
        return [trigram for (trigram,) in cursor.fetchall()]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
