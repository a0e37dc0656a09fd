"""Hides the rows of an unfinished write from every query but that write's own.

On SQLite a long write commits its rows in steps (`sessions/long_writes.py`). Until it ends, its
session has a `claim`, and the rows that are numbered beyond the session's counts are **staged**.
"""

import threading
from functools import cache
from typing import Any, TypeVar

from django.db import connection, models
from django.db.models import BooleanField, F, Func, QuerySet

Row = TypeVar("Row", bound=models.Model)

_OF_STAGED_RUN = (
    "{row}.run_id IN (SELECT id FROM ctxgc_run"
    " WHERE session_id = claimed.id AND number > claimed.run_count)"
)
# By table: whether `row` is staged in the session `claimed`.
_IS_STAGED = {
    "ctxgc_message": "{row}.session_id = claimed.id AND {row}.number > claimed.message_count",
    "ctxgc_part": "{row}.session_id = claimed.id AND {row}.number > claimed.part_count",
    "ctxgc_run": "{row}.session_id = claimed.id AND {row}.number > claimed.run_count",
    "ctxgc_record": _OF_STAGED_RUN,
    "ctxgc_fact": _OF_STAGED_RUN,
    "ctxgc_ledger": "{row}.session_id = claimed.id AND NOT EXISTS (SELECT 1 FROM ctxgc_run run"
    " WHERE run.ledger_id = {row}.id AND run.number + 0 <= claimed.run_count)",
    "ctxgc_passage": "{row}.message_number > claimed.message_count"
    " AND {row}.id >> 32 = (SELECT id FROM ctxgc_shelf WHERE session_id = claimed.id)",
}


class _OwnClaim(threading.local):
    """The claim of this thread's write. SQLite reads it whenever it binds a query's parameters."""

    name = ""

    def __conform__(self, protocol: object) -> str:
        return self.name


own_claim = _OwnClaim()


class IsStaged(Func):
    """Whether a row is staged under this claim or, with none, under another thread's."""

    output_field = BooleanField()

    def __init__(self, claim: str = "") -> None:
        super().__init__(F("pk"))
        self.claim = claim

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> Any:
        key: Any = self.source_expressions[0]
        alias = compiler.quote_name_unless_alias(key.alias)
        staged = _IS_STAGED[key.target.model._meta.db_table].format(row=alias)
        claims = "SELECT 1 FROM ctxgc_session claimed WHERE claimed.claim IS NOT NULL"
        whose = "claimed.claim = %s" if self.claim else "claimed.claim != %s"
        # The first test is made once for a whole query, and nearly always settles it.
        sql = f"(EXISTS ({claims}) AND EXISTS ({claims} AND {whose} AND {staged}))"
        return sql, [self.claim or own_claim]


class WithoutStaged(models.Manager[Row]):
    def get_queryset(self) -> QuerySet[Row]:
        return _without_staged(self.model).all()


@cache
def _without_staged(model: type[Row]) -> QuerySet[Row]:
    rows: QuerySet[Row] = QuerySet(model)
    return rows.filter(~IsStaged()) if connection.vendor == "sqlite" else rows
