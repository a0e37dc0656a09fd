"""Multiplying the original sessions in SQL, with all their rows."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, models, transaction
from django.db.models import Max, Sum

from benchmarks.scale.conversations import MARK, own_word
from benchmarks.scale.sizes import LARGE, LARGE_SESSIONS, ORIGINALS, session_id
from ctxgc import models as rows
from ctxgc.models.search import ID_RANGE_BITS

# Each model, and the way from it to its session.
COPIED = {
    rows.Session: "id",
    **dict.fromkeys((rows.Message, rows.Part, rows.Ledger, rows.Summary, rows.Memory), "session"),
    **dict.fromkeys((rows.Run, rows.Job, rows.Exchange, rows.Shelf, rows.FormerValue), "session"),
    **dict.fromkeys((rows.Record, rows.Fact), "run__session"),
    **dict.fromkeys((rows.Span, rows.Revision), "part__session"),
    rows.SearchEntry: None,
}
SPREAD_SECONDS = 30 * 24 * 3_600


def multiply(parts: int) -> None:
    """Adds copies of every original, each dated to some time in the last 30 days."""
    originals = [session_id(n, 0) for n in range(ORIGINALS)]
    sessions, size = rows.Session.objects.all(), Sum("part_count")
    lacking = parts - sessions.aggregate(n=size)["n"]
    wanted = math.ceil(lacking / sessions.filter(id__in=originals).aggregate(n=size)["n"])
    made = sessions.count() // ORIGINALS
    if parts == LARGE:
        wanted = max(wanted, LARGE_SESSIONS // ORIGINALS - made)
    strides = {model: model.objects.aggregate(n=Max("id"))["n"] or 0 for model in COPIED}
    strides[rows.SearchEntry] = strides[rows.Shelf] << ID_RANGE_BITS
    copies = " UNION ALL ".join(
        f"SELECT CAST({n + 1} AS bigint) AS n, '{made + n:08}' AS code,"
        f" '{own_word(7 * (made + n))}' AS word, {_age(made + n)} AS age"
        for n in range(wanted)
    )
    with _in_bulk(), transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMP TABLE copies AS {copies}")
        for model, way in COPIED.items():
            if way:
                chosen = model.objects.filter(**{f"{way}__in": originals})
            else:
                last = rows.Shelf.objects.filter(session__in=originals).latest("id")
                chosen = model.objects.filter(id__lte=last.ids[1])
            select, parameters = chosen.values("id").query.sql_with_params()
            fields, table = model._meta.fields, model._meta.db_table
            cursor.execute(
                f"CREATE TEMP TABLE original AS"
                f" SELECT * FROM {table} WHERE id IN ({select}) ORDER BY id",
                parameters,
            )
            names = ", ".join(f'"{field.column}"' for field in fields)
            values = ", ".join(_value(field, strides) for field in fields)
            for n in range(1, wanted + 1):
                cursor.execute(
                    f"INSERT INTO {table} ({names})"
                    f" SELECT {values} FROM copies CROSS JOIN original WHERE copies.n = {n}"
                )
            cursor.execute("DROP TABLE original")


def _age(copy: int) -> int:
    """The golden ratio spreads any number of them evenly."""
    return int(copy * 0.618034 % 1 * SPREAD_SECONDS)


def _value(field: models.Field, strides: dict) -> str:
    column = f'original."{field.column}"'
    names = field.model if field.primary_key else field.related_model
    if names is rows.Session:
        return f"substr({column}, 1, 4) || code"
    if names in COPIED:
        return f"{column} + n * {strides[names]}"
    if field.name == "chain":
        return f"substr({column}, 1, 24) || code"
    if field.get_internal_type() == "TextField":
        return f"replace({column}, '{MARK}', word)"
    if isinstance(field, models.DateTimeField):
        if connection.vendor == "sqlite":
            return f"datetime(substr({column}, 1, 19), -age || ' seconds') || substr({column}, 20)"
        return f"{column} - age * interval '1 second'"
    return column


@contextmanager
def _in_bulk() -> Iterator[None]:
    """Foreign keys go unchecked, and PostgreSQL builds the search indexes once, at the end."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            for pragma in ("foreign_keys=OFF", "synchronous=OFF", "cache_size=-500000"):
                cursor.execute(f"PRAGMA {pragma}")
            cursor.execute("PRAGMA temp_store=MEMORY")
            cursor.execute("PRAGMA journal_mode=MEMORY").fetchall()
            yield
            cursor.execute("PRAGMA journal_mode=WAL")
            return
        cursor.execute("SET session_replication_role = replica; SET maintenance_work_mem = '1GB'")
        cursor.execute("SET max_parallel_maintenance_workers = 0")
        cursor.execute("SELECT indexname, indexdef FROM pg_indexes WHERE indexdef ~ 'USING gin'")
        indexes = dict(cursor.fetchall())
        cursor.execute(f"DROP INDEX {', '.join(indexes)}")
        yield
        for definition in indexes.values():
            cursor.execute(definition)
        for table in (model._meta.db_table for model in COPIED if model is not rows.Session):
            cursor.execute(
                f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}"
            )
        cursor.execute("VACUUM ANALYZE")  # as autovacuum would have by now
