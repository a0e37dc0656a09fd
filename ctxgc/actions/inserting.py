"""Inserting many rows. `bulk_create` spends several times longer on its SQL than the database."""

from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models

from ctxgc.queries.lookups import batches

# Fields whose values every driver takes as they are.
_PLAIN = (models.CharField, models.IntegerField, models.BooleanField, models.ForeignKey)


def insert(rows: Sequence[models.Model]) -> None:
    """Rows of one model, all with their ids or all without; those get them."""
    if not rows:
        return
    model, connection = type(rows[0]), connections[DEFAULT_DB_ALIAS]
    start, marks, read, prepared = _statement(model, rows[0].pk is not None)
    with connection.cursor() as cursor:
        for batch in batches(rows):
            values: list[Any] = []
            for row in batch:
                own = list(read(row))
                for place, field in prepared:
                    own[place] = field.get_db_prep_value(own[place], connection)
                values += own
            cursor.execute(f"{start} {', '.join([marks] * len(batch))} RETURNING id", values)
            for row, (id,) in zip(batch, cursor.fetchall(), strict=True):
                row.pk, row._state.adding, row._state.db = id, False, DEFAULT_DB_ALIAS


@cache
def _statement(
    model: type[models.Model], with_id: bool
) -> tuple[str, str, Callable[[Any], Any], list[tuple[int, Any]]]:
    quote = connections[DEFAULT_DB_ALIAS].ops.quote_name
    fields = [field for field in model._meta.fields if with_id or not field.primary_key]
    columns = ", ".join(quote(str(field.column)) for field in fields)
    return (
        f"INSERT INTO {quote(model._meta.db_table)} ({columns}) VALUES",
        f"({', '.join(['%s'] * len(fields))})",
        attrgetter(*(field.attname for field in fields)),
        [(place, field) for place, field in enumerate(fields) if not isinstance(field, _PLAIN)],
    )
