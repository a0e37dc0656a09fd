"""Writing rows. With `bulk_create`, an import takes 1.3 times as long as with plain SQL."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models

Insert = Callable[[type[models.Model], Iterable[Mapping[str, Any]]], list[Any]]

# SQLite's driver keeps its last 128 statements compiled: larger ones would fill memory.
MOST_PARAMETERS = 4_000
# Fields whose values every driver takes as they are.
_PLAIN = (models.CharField, models.IntegerField, models.BooleanField, models.ForeignKey)

# 24 MB of pages, and the journals that undo one statement in memory. Neither bears on durability.
_ROOMY = {"cache_size": -24_000, "temp_store": 2}


@contextmanager
def room_for_bulk() -> Iterator[None]:
    """Spares SQLite from writing a page out, and reading it back, many times in a transaction."""
    connection = connections[DEFAULT_DB_ALIAS]
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        usual = {name: cursor.execute(f"PRAGMA {name}").fetchone()[0] for name in _ROOMY}
        try:
            for name, value in _ROOMY.items():
                cursor.execute(f"PRAGMA {name}={value}")
            yield
        finally:
            for name, value in usual.items():
                cursor.execute(f"PRAGMA {name}={value}")


def insert_with_orm(model: type[models.Model], rows: Iterable[Mapping[str, Any]]) -> list[Any]:
    """The rows' ids."""
    return [row.pk for row in model._default_manager.bulk_create(model(**row) for row in rows)]


def insert_with_sql(model: type[models.Model], rows: Iterable[Mapping[str, Any]]) -> list[Any]:
    """As `insert_with_orm`, for imports. All of the rows give their ids, or none does."""
    connection, remaining = connections[DEFAULT_DB_ALIAS], iter(rows)
    quote = connection.ops.quote_name
    ids: list[Any] = []
    while batch := list(islice(remaining, MOST_PARAMETERS // len(model._meta.fields))):
        given = set().union(*batch)
        fields = [field for field in model._meta.fields if "id" in given or not field.primary_key]
        names = ", ".join(quote(str(field.column)) for field in fields)
        marks = ",".join([f"({','.join(['%s'] * len(fields))})"] * len(batch))
        columns = [_column(field, batch, connection, field.attname in given) for field in fields]
        with connection.cursor() as cursor:
            cursor.execute(
                f"INSERT INTO {quote(model._meta.db_table)} ({names}) VALUES {marks} RETURNING id",
                list(chain.from_iterable(zip(*columns, strict=True))),
            )
            made = sorted(id for (id,) in cursor.fetchall())  # SQLite promises no order
        ids += [row["id"] for row in batch] if "id" in given else made
    return ids


def update(
    model: type[models.Model], names: Sequence[str], rows: Sequence[Mapping[str, Any]]
) -> None:
    """Gives these columns of each row, which names its `id`, values of its own.

    For counting a whole history again, which takes eight times as long with `bulk_update`.
    """
    connection = connections[DEFAULT_DB_ALIAS]
    quote = connection.ops.quote_name
    fields: list[Any] = [model._meta.get_field(name) for name in (*names, "id")]
    assignments = ", ".join(f"{quote(field.column)} = %s" for field in fields[:-1])
    with connection.cursor() as cursor:
        cursor.executemany(
            f"UPDATE {quote(model._meta.db_table)} SET {assignments} WHERE id = %s",
            list(zip(*(_column(field, rows, connection, True) for field in fields), strict=True)),
        )


def _column(
    field: Any, rows: Sequence[Mapping[str, Any]], connection: Any, given: bool
) -> list[Any]:
    name, default = field.attname, field.get_default()
    values = [row.get(name, default) for row in rows] if given else [default]
    if not isinstance(field, _PLAIN):
        values = [field.get_db_prep_value(value, connection) for value in values]
    return values if given else values * len(rows)
