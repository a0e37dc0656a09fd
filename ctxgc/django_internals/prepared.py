"""Queries that every turn makes, put into SQL once. That takes Django longer than running them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.query import get_related_populators

Row = TypeVar("Row")
# What a prepared query's function is given in place of each value.
Argument = RawSQL


@dataclass(frozen=True, slots=True)
class _Place:
    index: int


class Prepared(Generic[Row]):
    """Decorates a function that makes a query of models, with no annotations, or of tuples.

    The values that it is called with go to the database as they are: ids and numbers, not text.
    """

    def __init__(self, query: Callable[..., QuerySet[Any, Row]]) -> None:
        self._query = query

    def __call__(self, *values: str | int | None) -> list[Row]:
        sql, parameters, read = self._compiled
        with connection.cursor() as cursor:
            cursor.execute(sql, [values[p.index] if type(p) is _Place else p for p in parameters])
            return read(cursor.fetchall())

    @cached_property
    def _compiled(self) -> tuple[str, tuple[Any, ...], Callable[[list[Any]], list[Row]]]:
        places = range(len(inspect.signature(self._query).parameters))
        query = self._query(*(RawSQL("%s", [_Place(n)]) for n in places)).query
        compiler: Any = query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        columns = [column for column, _, _ in compiler.select]
        converters = compiler.get_converters(columns)
        make = tuple if query.values_select else _maker_of_models(compiler)

        def read(rows: list[Any]) -> list[Any]:
            return list(map(make, compiler.apply_converters(rows, converters)))

        return sql, parameters, read


def _maker_of_models(compiler: Any) -> Callable[[list[Any]], Any]:
    model, own = compiler.klass_info["model"], compiler.klass_info["select_fields"]
    names = [compiler.select[n][0].target.attname for n in own]
    populators: Any = get_related_populators  # its stubs are for a later Django
    related = populators(compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS)

    def make(row: list[Any]) -> Any:
        made = model.from_db(DEFAULT_DB_ALIAS, names, [row[n] for n in own])
        for relation in related:
            relation.populate(row, made)
        return made

    return make
