"""Compiles a hot query to SQL once. Django takes longer to build the SQL than to run it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import QuerySet
from django.db.models.base import ModelState
from django.db.models.expressions import RawSQL

Row = TypeVar("Row")
# The type of the placeholders that a `PreparedQuery` function receives as its arguments.
QueryArgument = RawSQL


@dataclass(frozen=True, slots=True)
class _Slot:
    index: int


class PreparedQuery(Generic[Row]):
    """Decorates a function that returns a queryset of tuples, or of models without annotations.

    Arguments reach the database without field conversion, so pass ids and numbers, not free text.
    """

    def __init__(self, query: Callable[..., QuerySet[Any, Row]]) -> None:
        self._query = query
        self._compiled = cache(self._compile)  # once for each number of arguments

    def __call__(self, *values: str | int | None) -> list[Row]:
        sql, parameters, read = self._compiled(len(values))
        with self._cursor() as cursor:
            cursor.execute(sql, [values[p.index] if type(p) is _Slot else p for p in parameters])
            return read(cursor.fetchall())

    def _cursor(self) -> Any:
        return connection.cursor()

    def _compile(self, count: int) -> tuple[str, tuple[Any, ...], Callable[[list[Any]], list[Row]]]:
        query = self._query(*(RawSQL("%s", [_Slot(n)]) for n in range(count))).query
        compiler: Any = query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        columns = [column for column, _, _ in compiler.select]
        converters = compiler.get_converters(columns)
        make = tuple if query.values_select else _model_builder(compiler.klass_info, columns)

        def read(rows: list[Any]) -> list[Any]:
            return list(
                map(make, compiler.apply_converters(rows, converters) if converters else rows)
            )

        return sql, parameters, read


class PlannedQuery(PreparedQuery[Row]):
    """One whose plan PostgreSQL keeps too, since planning takes longer than a lookup by id.

    Not for messages or parts: a plan that was made for a small table may read all of a large one.
    """

    def _cursor(self) -> Any:
        return getattr(connection, "preparing_cursor", connection.cursor)()


def _model_builder(info: dict[str, Any], columns: list[Any]) -> Callable[[list[Any]], Any]:
    """Fills instances as unpickling does. `Model.from_db` sets each field through Django."""
    model, indexes = info["model"], info["select_fields"]
    places = {columns[n].target.attname: n for n in indexes}
    key = places[model._meta.pk.attname]
    related = [
        (each["local_setter"], _model_builder(each, columns))
        for each in info.get("related_klass_infos", ())
    ]

    def make(row: list[Any]) -> Any:
        if row[key] is None:  # of an outer join
            return None
        instance, state = model.__new__(model), ModelState()
        state.db, state.adding = DEFAULT_DB_ALIAS, False
        vars(instance).update({name: row[n] for name, n in places.items()}, _state=state)
        for set_relation, make_related in related:
            set_relation(instance, make_related(row))
        return instance

    return make
