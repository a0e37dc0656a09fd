"""Fast bulk inserts and updates. An import takes 1.3 times as long with `bulk_create`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models, transaction

from ctxgc.sessions.lookups import STEP_CHARS, batches, batches_by_size

# SQLite's driver caches its last 128 compiled statements, so larger ones would fill memory.
MAX_PARAMETERS = 4_000
# Fields whose values need no conversion for the database driver.
_PLAIN_FIELDS = (models.CharField, models.IntegerField, models.BooleanField, models.ForeignKey)

# A 24 MB page cache, and statement journals in memory. Neither affects durability.
_BULK_PRAGMAS = {"cache_size": -24_000, "temp_store": 2}


@contextmanager
def larger_sqlite_cache() -> Iterator[None]:
    """Enlarge SQLite's cache, so that a big transaction does not write a page out many times."""
    connection = connections[DEFAULT_DB_ALIAS]
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        previous = {name: cursor.execute(f"PRAGMA {name}").fetchone()[0] for name in _BULK_PRAGMAS}
        try:
            for name, value in _BULK_PRAGMAS.items():
                cursor.execute(f"PRAGMA {name}={value}")
            yield
        finally:
            for name, value in previous.items():
                cursor.execute(f"PRAGMA {name}={value}")


def insert_with_sql(model: type[models.Model], rows: Iterable[Mapping[str, Any]]) -> list[Any]:
    """Return the new rows' ids. Either every row has an `id`, or none does."""
    connection = connections[DEFAULT_DB_ALIAS]
    quote = connection.ops.quote_name
    ids: list[Any] = []
    statements = batches(rows, MAX_PARAMETERS // len(model._meta.fields))
    if not connection.in_atomic_block:  # each is a step of a long write, which others wait for
        statements = (step for b in statements for step in batches_by_size(b, _chars, STEP_CHARS))
    for batch in statements:
        given = set().union(*batch)
        fields = [field for field in model._meta.fields if "id" in given or not field.primary_key]
        names = ", ".join(quote(str(field.column)) for field in fields)
        placeholders = ",".join([f"({','.join(['%s'] * len(fields))})"] * len(batch))
        columns = [_column_values(f, batch, connection, f.attname in given) for f in fields]
        table = quote(model._meta.db_table)
        statement = f"INSERT INTO {table} ({names}) VALUES {placeholders}"
        values = list(chain.from_iterable(zip(*columns, strict=True)))
        with connection.cursor() as cursor:
            if "id" in given:
                cursor.execute(statement, values)
                ids += [row["id"] for row in batch]
            else:
                cursor.execute(f"{statement} RETURNING id", values)
                ids += sorted(id for (id,) in cursor.fetchall())  # SQLite promises no order
    return ids


def _chars(row: Mapping[str, Any]) -> int:
    """Indexing a text costs four times as much as storing it, so a token counts as a character."""
    return int(row["tokens"] if "tokens" in row else len(row.get("text", "")))


def update_with_sql(
    model: type[models.Model], names: Sequence[str], rows: Sequence[Mapping[str, Any]]
) -> None:
    """Set the columns `names` of each row, which is identified by its `id`.

    Recounting a whole history takes eight times as long with `bulk_update`.
    """
    if not rows:
        return
    connection = connections[DEFAULT_DB_ALIAS]
    quote = connection.ops.quote_name
    fields: list[Any] = [model._meta.get_field(name) for name in (*names, "id")]
    assignments = ", ".join(f"{quote(field.column)} = %s" for field in fields[:-1])
    columns = [_column_values(field, rows, connection, True) for field in fields]
    statement = f"UPDATE {quote(model._meta.db_table)} SET {assignments} WHERE id = %s"
    values = list(zip(*columns, strict=True))
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        if values[1:]:
            cursor.executemany(statement, values)
        else:  # PostgreSQL's driver would set up a pipeline for it
            cursor.execute(statement, values[0])


def _column_values(
    field: Any, rows: Sequence[Mapping[str, Any]], connection: Any, given: bool
) -> list[Any]:
    name, default = field.attname, field.get_default()
    values = [row.get(name, default) for row in rows] if given else [default]
    if not isinstance(field, _PLAIN_FIELDS):
        values = [field.get_db_prep_value(value, connection) for value in values]
    return values if given else values * len(rows)
