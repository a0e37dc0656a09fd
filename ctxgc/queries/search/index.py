"""Asking the database's full-text indexes. They only find; ranking is the same on all of them."""

import json
import re
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import BooleanField, F, Q, QuerySet
from django.db.models.expressions import RawSQL

from ctxgc.models import Passage
from ctxgc.models.search import INDEXES, SHELF_BITS
from ctxgc.queries.search.scope import Scope

# A lookup stops at this many texts, newest session first, so that a common word costs no more.
MOST_FOUND = 1_000
# With more trigrams than this, one or two characters are common enough to find by reading.
MOST_TRIGRAMS = 300
_SIGNS = re.compile(r"[ -/:-@\[-`{-~]+")


@dataclass(frozen=True, slots=True)
class Lookup:
    """Passages that have all of these."""

    phrases: tuple[str, ...] = ()  # of words with spaces between them, matched by their stems
    literals: tuple[str, ...] = ()


class Found(NamedTuple):
    id: int
    place: int
    message_number: int

    @property
    def first(self) -> int:
        """The id of its text's first passage, which stands for the text."""
        return self.id - self.place


def look_up(lookup: Lookup, scope: Scope) -> list[Found]:
    if scope.few == []:
        return []
    fetch = _sqlite if connection.vendor == "sqlite" else _postgresql
    passages = scope.passages
    for literal in lookup.literals:
        passages = passages.filter(_containing(literal))
    scope = replace(scope, passages=passages)
    found: list[Found] = []
    while True:
        try:
            rows = fetch(lookup, scope)
        except EmptyResultSet:
            return found
        found += rows
        if len(rows) < MOST_FOUND or len({row.first for row in found}) >= MOST_FOUND // 2:
            return found
        # Huge parts took up the room. Go on from before the last one.
        scope = replace(scope, ids=(scope.ids[0], rows[-1].first - 1))


def _containing(literal: str) -> Q:
    if connection.vendor != "sqlite" and (len(literal) < 3 or _SIGNS.fullmatch(literal)):
        # With no trigram to go by, PostgreSQL would read its whole index, and then every text.
        cases = ({letter, letter.lower(), letter.upper()} for letter in literal)
        spellings = sorted(map("".join, product(*cases)))
        return Q(*(Q(text__contains=spelling) for spelling in spellings), _connector=Q.OR)
    if literal.isascii() or literal.lower() == literal.upper():
        return Q(text__icontains=literal)
    return Q(text__iregex=re.escape(literal))  # SQLite's LIKE knows the case of ASCII letters only


def is_indexed(passage: Passage) -> bool:
    """Whether the indexes find it by one of its words. With no plain word, there is no telling."""
    word = re.search(r"(?<!\S)[A-Za-z]{3,30}(?!\S)", passage.text)
    scope = Scope(Passage.objects.all(), (passage.id, passage.id), None, 1)
    lookups = (Lookup(phrases=(word[0],)), Lookup(literals=(word[0],))) if word else ()
    return all(look_up(lookup, scope) for lookup in lookups)


def missing_from_indexes() -> list[str]:
    """What the database should have, to keep its indexes in step, and has not."""
    if connection.vendor == "sqlite":
        due = {f"trigger {n}_{event}" for n in INDEXES for event in ("insert", "delete", "update")}
        query = "SELECT type || ' ' || name FROM sqlite_master"
    else:
        due = {f"index {name}" for name in INDEXES}
        query = "SELECT 'index ' || indexrelid::regclass FROM pg_index WHERE indisvalid"
    with connection.cursor() as cursor:
        cursor.execute(query)
        return sorted(due - {name for (name,) in cursor.fetchall()})


def _postgresql(lookup: Lookup, scope: Scope) -> list[Found]:
    passages = scope.passages
    for phrase in lookup.phrases:
        matches = "words @@ phraseto_tsquery('ctxgc', ctxgc_plain(%s))"
        passages = passages.filter(RawSQL(matches, [phrase], BooleanField()))
    return _read(passages, scope)


def _read(passages: QuerySet[Passage], scope: Scope) -> list[Found]:
    if scope.shelves is not None:
        shelved = passages.alias(shelf=F("id").bitrightshift(SHELF_BITS))
        passages = shelved.filter(shelf__in=scope.shelves.values("id"))
    if scope.few is not None:
        passages = passages.filter(RawSQL(*_among("ctxgc_passage.id", scope.few), BooleanField()))
    rows = passages.filter(id__range=scope.ids).order_by("-id").values_list(*Found._fields)
    return list(map(Found._make, rows[:MOST_FOUND]))


def _among(column: str, ids: list[int]) -> tuple[str, list[str]]:
    """A condition with one parameter, however many the ids are."""
    if connection.vendor == "sqlite":
        return f"{column} IN (SELECT value FROM json_each(%s))", [json.dumps(ids)]
    return f"{column} = ANY(%s::bigint[])", [f"{{{json.dumps(ids)[1:-1]}}}"]


def _sqlite(lookup: Lookup, scope: Scope) -> list[Found]:
    longest = max(lookup.literals, key=len, default="")
    if lookup.phrases:
        table, match = "ctxgc_words", " AND ".join(map(_quoted, lookup.phrases))
    elif scope.few is not None:
        return _read(scope.passages, scope)
    elif len(longest) >= 3:
        trigrams = {text[n : n + 3] for text in lookup.literals for n in range(len(text) - 2)}
        table, match = "ctxgc_trigrams", " AND ".join(map(_quoted, trigrams))
    elif not scope.one_session and (starting := _trigrams_from(longest)) is not None:
        table, match = "ctxgc_trigrams", " OR ".join(map(_quoted, starting)) or '""'
    else:
        return _read(scope.passages, scope)
    among = "TRUE"
    of_among: list[Any] = []
    if scope.few is not None:  # the + keeps SQLite from asking the index once for each
        among, of_among = _among("+hit.rowid", scope.few)
    if scope.shelves is not None:
        ids, of_shelves = scope.shelves.values("id").query.sql_with_params()
        among += f" AND hit.rowid >> {SHELF_BITS} IN ({ids})"
        of_among += of_shelves
    one = scope.passages.filter(id=RawSQL("hit.rowid", [])).values("id")
    wanted, of_wanted = one.query.sql_with_params()
    with connection.cursor() as cursor:
        # CROSS JOIN makes the index lead, which can then stop at the limit.
        cursor.execute(
            f"""SELECT id, place, message_number FROM {table} hit
            CROSS JOIN ctxgc_passage ON id = hit.rowid
            WHERE {table} MATCH %s AND hit.rowid BETWEEN %s AND %s
            AND {among} AND EXISTS ({wanted})
            ORDER BY hit.rowid DESC LIMIT {MOST_FOUND}""",
            [match, *scope.ids, *of_among, *of_wanted],
        )
        return list(map(Found._make, cursor.fetchall()))


def _trigrams_from(start: str) -> list[str] | None:
    """The indexed trigrams that begin with one or two characters; None if there are too many."""
    start = start.lower()
    following = "SELECT term FROM ctxgc_trigram_list WHERE term >= {} AND term <= %s LIMIT 1"
    end = start + "\U0010ffff" * 2
    with connection.cursor() as cursor:
        cursor.execute(
            f"""WITH RECURSIVE seen(trigram) AS (
                SELECT ({following.format("%s")}) UNION ALL
                SELECT ({following.format("trigram || char(1)")}) FROM seen WHERE trigram NOTNULL
            ) SELECT trigram FROM seen WHERE trigram NOTNULL LIMIT {MOST_TRIGRAMS}""",
            [start, end, end],
        )
        trigrams = [trigram for (trigram,) in cursor.fetchall()]
    return trigrams if len(trigrams) < MOST_TRIGRAMS else None


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
