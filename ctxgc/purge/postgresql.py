"""Removing old bytes from PostgreSQL's tables, indexes and statistics."""

import time
from collections.abc import Callable
from typing import Any

from django.db import connection, transaction

from ctxgc.errors import Refused

# While VACUUM FULL waits for a table's lock, every other query queues behind it.
LOCK_WAIT_SECONDS = 5
TRANSACTION_WAIT_SECONDS = 20.0

WAL_WARNING = (
    "PostgreSQL's write-ahead log, with its archives, holds the old bytes until it is reused."
)
STATISTICS_WARNING = (
    " Samples of them may also be left in pg_statistic, which only the database's owner can"
    " rewrite: run `VACUUM FULL pg_statistic` as that owner."
)

# Finds any transaction or replica that can still see rows from before a given transaction.
_OLDER_TRANSACTIONS_SQL = """
    SELECT 1 FROM (
        SELECT backend_xid FROM pg_stat_activity WHERE pid <> pg_backend_pid()
        UNION ALL SELECT backend_xmin FROM pg_stat_activity WHERE pid <> pg_backend_pid()
            AND coalesce(datname, current_database()) = current_database()
        UNION ALL SELECT xmin FROM pg_replication_slots
        UNION ALL SELECT transaction FROM pg_prepared_xacts
    ) AS holders (id) WHERE age(id) >= age(%s::xid8::xid) LIMIT 1
"""


def database_bytes() -> int:
    return int(_execute("SELECT pg_database_size(current_database())")[0][0])


def rewrite_database(check_stop: Callable[[], None]) -> str:
    """Rewrite every table and index. Return a note on where old bytes may remain."""
    _execute(f"SET lock_timeout = '{LOCK_WAIT_SECONDS}s'")
    try:
        for table in _tables():
            check_stop()
            _replace_statistics(table)
        _wait_for_older_transactions(check_stop)
        for table in _tables():
            check_stop()
            if not _rewrite_table(table):
                raise Refused(f"the database's user does not own the table {table}")
        statistics_rewritten = _rewrite_table("pg_catalog.pg_statistic")
        return WAL_WARNING if statistics_rewritten else WAL_WARNING + STATISTICS_WARNING
    finally:
        _execute("RESET lock_timeout")


def _replace_statistics(table: str) -> None:
    """Statistics hold sample values. ANALYZE skips an empty table, so that gets a dummy row."""
    _execute(f"ANALYZE {table}")
    sampled = "SELECT 1 FROM pg_stats WHERE tablename = %s AND"
    sampled += " coalesce(most_common_vals::text, histogram_bounds::text) IS NOT NULL"
    if not _execute(f"SELECT 1 FROM {table} LIMIT 1") and _execute(sampled, table.strip('"')):
        _analyze_dummy_row(table)


@transaction.atomic
def _analyze_dummy_row(table: str) -> None:
    """One transaction, so that nobody sees the dummy row or the dropped constraints."""
    _execute(f"LOCK TABLE {table}")
    if not _execute(f"SELECT 1 FROM {table} LIMIT 1"):
        checks = _execute(
            "SELECT quote_ident(conname), pg_get_constraintdef(oid) FROM pg_constraint"
            " WHERE conrelid = %s::regclass AND contype = 'c'",
            table,
        )
        [(columns, values)] = _execute(
            "SELECT string_agg(quote_ident(attname), ', '),"
            " string_agg(quote_literal(CASE typcategory WHEN 'D' THEN 'epoch' ELSE '0' END), ', ')"
            " FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid"
            " WHERE attrelid = %s::regclass AND attnum > 0 AND attnotnull AND attgenerated = ''",
            table,
        )
        for name, _ in checks:
            _execute(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
        _execute(f"INSERT INTO {table} ({columns}) VALUES ({values})")
        _execute(f"ANALYZE {table}; DELETE FROM {table}; SET CONSTRAINTS ALL IMMEDIATE")
        for name, definition in checks:
            _execute(f"ALTER TABLE {table} ADD CONSTRAINT {name} {definition}")


def _wait_for_older_transactions(check_stop: Callable[[], None]) -> None:
    """VACUUM FULL keeps the old rows that an older transaction can still see."""
    [(now,)] = _execute("SELECT pg_current_xact_id()::text")
    deadline = time.monotonic() + TRANSACTION_WAIT_SECONDS
    while _execute(_OLDER_TRANSACTIONS_SQL, now):
        if time.monotonic() > deadline:
            raise Refused(
                "the database can't be rewritten while a long transaction, such as a backup, or a"
                " replica needs its old rows"
            )
        check_stop()
        time.sleep(0.1)


def _rewrite_table(table: str) -> bool:
    """False if the user may not rewrite it: PostgreSQL skips such a table with no error."""
    before = _execute("SELECT pg_relation_filenode(%s)", table)
    _execute(f"VACUUM (FULL) {table}")
    return _execute("SELECT pg_relation_filenode(%s)", table) != before


def _tables() -> list[str]:
    names = connection.introspection.django_table_names(only_existing=True)
    return [connection.ops.quote_name(name) for name in names]


def _execute(statement: str, *values: str) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(statement, values or None)
        return list(cursor.fetchall()) if cursor.description else []
