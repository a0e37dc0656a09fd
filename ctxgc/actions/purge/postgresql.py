"""Removing old bytes from PostgreSQL's tables, indexes and statistics."""

import time
from collections.abc import Callable
from typing import Any

from django.db import connection, transaction

from ctxgc.errors import Refused

# While a rewrite waits for a table, everyone else waits behind it.
LOCK_WAIT_SECONDS = 5
TRANSACTION_WAIT_SECONDS = 20.0

WRITE_AHEAD_LOG = (
    "PostgreSQL's write-ahead log, with its archives, holds the old bytes until it is reused."
)
STATISTICS = (
    " Samples of them may also be left in pg_statistic, which only the database's owner can"
    " rewrite: run `VACUUM FULL pg_statistic` as that owner."
)

# Whoever may still see rows that were replaced before a given transaction.
_OLDER = """
    SELECT 1 FROM (
        SELECT backend_xid FROM pg_stat_activity WHERE pid <> pg_backend_pid()
        UNION ALL SELECT backend_xmin FROM pg_stat_activity WHERE pid <> pg_backend_pid()
            AND coalesce(datname, current_database()) = current_database()
        UNION ALL SELECT xmin FROM pg_replication_slots
        UNION ALL SELECT transaction FROM pg_prepared_xacts
    ) AS holders (id) WHERE age(id) >= age(%s::xid8::xid) LIMIT 1
"""


def size() -> int:
    return int(_run("SELECT pg_database_size(current_database())")[0][0])


def rewrite(go_on: Callable[[], None]) -> str:
    """Gives each table and its indexes new files. Returns what may be left elsewhere."""
    _run(f"SET lock_timeout = '{LOCK_WAIT_SECONDS}s'")
    try:
        for table in _tables():
            go_on()
            _replace_statistics(table)
        _wait_for_older_transactions(go_on)
        for table in _tables():
            go_on()
            if not _rewrite_table(table):
                raise Refused(f"the database's user does not own the table {table}")
        return WRITE_AHEAD_LOG + ("" if _rewrite_table("pg_catalog.pg_statistic") else STATISTICS)
    finally:
        _run("RESET lock_timeout")


def _replace_statistics(table: str) -> None:
    """They hold samples of the values. ANALYZE leaves those of an empty table as they were."""
    _run(f"ANALYZE {table}")
    sampled = "SELECT 1 FROM pg_stats WHERE tablename = %s AND"
    sampled += " coalesce(most_common_vals::text, histogram_bounds::text) IS NOT NULL"
    if not _run(f"SELECT 1 FROM {table} LIMIT 1") and _run(sampled, table.strip('"')):
        _analyze_a_blank_row(table)


@transaction.atomic
def _analyze_a_blank_row(table: str) -> None:
    """Nobody else sees the row, or the table without the checks that the row would fail."""
    _run(f"LOCK TABLE {table}")
    if not _run(f"SELECT 1 FROM {table} LIMIT 1"):
        checks = _run(
            "SELECT quote_ident(conname), pg_get_constraintdef(oid) FROM pg_constraint"
            " WHERE conrelid = %s::regclass AND contype = 'c'",
            table,
        )
        [(columns, values)] = _run(
            "SELECT string_agg(quote_ident(attname), ', '),"
            " string_agg(quote_literal(CASE typcategory WHEN 'D' THEN 'epoch' ELSE '0' END), ', ')"
            " FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid"
            " WHERE attrelid = %s::regclass AND attnum > 0 AND attnotnull AND attgenerated = ''",
            table,
        )
        for name, _ in checks:
            _run(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
        _run(f"INSERT INTO {table} ({columns}) VALUES ({values})")
        _run(f"ANALYZE {table}; DELETE FROM {table}; SET CONSTRAINTS ALL IMMEDIATE")
        for name, definition in checks:
            _run(f"ALTER TABLE {table} ADD CONSTRAINT {name} {definition}")


def _wait_for_older_transactions(go_on: Callable[[], None]) -> None:
    """A rewrite copies the old rows that any of those can still see."""
    [(now,)] = _run("SELECT pg_current_xact_id()::text")
    deadline = time.monotonic() + TRANSACTION_WAIT_SECONDS
    while _run(_OLDER, now):
        if time.monotonic() > deadline:
            raise Refused(
                "the database can't be rewritten while a long transaction, such as a backup, or a"
                " replica needs its old rows"
            )
        go_on()
        time.sleep(0.1)


def _rewrite_table(table: str) -> bool:
    """One that the user may not rewrite is skipped with no error."""
    before = _run("SELECT pg_relation_filenode(%s)", table)
    _run(f"VACUUM (FULL) {table}")
    return _run("SELECT pg_relation_filenode(%s)", table) != before


def _tables() -> list[str]:
    names = connection.introspection.django_table_names(only_existing=True)
    return [connection.ops.quote_name(name) for name in names]


def _run(statement: str, *values: str) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(statement, values or None)
        return list(cursor.fetchall()) if cursor.description else []
