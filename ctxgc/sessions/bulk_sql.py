"""Fast bulk inserts and updates. An import takes 1.3 times as long with `bulk_create`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NamedTuple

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
    ids: list[Any] = []
    statements = batches(rows, MAX_PARAMETERS // len(model._meta.fields))
    if not connection.in_atomic_block:  # each is a step of a long write, which others wait for
        statements = (step for b in statements for step in batches_by_size(b, _chars, STEP_CHARS))
    for batch in statements:
        has_ids = "id" in batch[0]
        start, placeholders, columns = _insert(model, has_ids)
        statement = f"{start}VALUES {','.join([placeholders] * len(batch))}"
        values = [value for row in batch for value in _values(columns, row, connection)]
        with connection.cursor() as cursor:
            if has_ids:
                cursor.execute(statement, values)
                ids += [row["id"] for row in batch]
            else:
                cursor.execute(f"{statement} RETURNING id", values)
                ids += sorted(id for (id,) in cursor.fetchall())  # SQLite promises no order
    return ids


def copy_with_sql(rows: models.QuerySet[Any], changes: Mapping[str, Any]) -> int:
    """Copy the rows within the database, with these values or expressions. Return how many."""
    model: Any = rows.model
    fields = [field for field in model._meta.fields if not field.primary_key]

    def source(field: Any) -> Any:
        value = changes.get(field.name, models.F(field.attname))
        is_expression = hasattr(value, "resolve_expression")
        return (
            value if is_expression else models.Value(value, getattr(field, "target_field", field))
        )

    copies = rows.values(**{f"new_{field.attname}": source(field) for field in fields})
    select, parameters = copies.query.sql_with_params()
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(_insert(model, False)[0] + select, parameters)
        return int(cursor.rowcount)


def save_with_sql(instance: models.Model) -> None:
    """As `save`, but a new row's statement is not built again each time."""
    if instance.pk:
        instance.save()
    else:
        columns = {name: value for name, value in vars(instance).items() if name != "id"}
        (instance.pk,) = insert_with_sql(type(instance), [columns])


def update_with_sql(
    model: type[models.Model], names: Sequence[str], rows: Sequence[Mapping[str, Any]]
) -> None:
    """Set the columns `names` of each row, which is identified by its `id`.

    Recounting a whole history takes eight times as long with `bulk_update`.
    """
    if not rows:
        return
    connection = connections[DEFAULT_DB_ALIAS]
    statement, columns = _update(model, tuple(names))
    values = [_values(columns, row, connection) for row in rows]
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        if values[1:]:
            cursor.executemany(statement, values)
        else:  # PostgreSQL's driver would set up a pipeline for it
            cursor.execute(statement, values[0])


def _chars(row: Mapping[str, Any]) -> int:
    """Indexing a text costs four times as much as storing it, so a token counts as a character."""
    return int(row["tokens"] if "tokens" in row else len(row.get("text", "")))


class _Column(NamedTuple):
    name: str
    default: Callable[[], Any]
    convert: Callable[[Any, Any], Any] | None

    @classmethod
    def of(cls, field: Any) -> "_Column":
        plain = isinstance(field, _PLAIN_FIELDS)
        return cls(field.attname, field.get_default, None if plain else field.get_db_prep_value)


def _values(columns: Sequence[_Column], row: Mapping[str, Any], connection: Any) -> list[Any]:
    return [
        convert(value, connection) if convert else value
        for name, default, convert in columns
        for value in [row[name] if name in row else default()]
    ]


@cache
def _insert(model: type[models.Model], with_id: bool) -> tuple[str, str, list[_Column]]:
    """The statement's start, the placeholders for one row, and the columns."""
    fields = [field for field in model._meta.fields if with_id or not field.primary_key]
    names = ", ".join(f'"{field.column}"' for field in fields)
    placeholders = f"({','.join(['%s'] * len(fields))})"
    start = f'INSERT INTO "{model._meta.db_table}" ({names}) '
    return start, placeholders, list(map(_Column.of, fields))


@lru_cache(maxsize=256)
def _update(model: type[models.Model], names: tuple[str, ...]) -> tuple[str, list[_Column]]:
    fields: list[Any] = [model._meta.get_field(name) for name in (*names, "id")]
    assignments = ", ".join(f'"{field.column}" = %s' for field in fields[:-1])
    statement = f'UPDATE "{model._meta.db_table}" SET {assignments} WHERE id = %s'
    return statement, list(map(_Column.of, fields))
