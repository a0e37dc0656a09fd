"""Wiping from the database's files what is no longer in its rows."""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from django.db import OperationalError, connection

from ctxgc.errors import Refused
from ctxgc.models.search import INDEXES

# Rewriting the file keeps writers waiting: some seconds at this size.
MOST_REWRITTEN_BYTES = 200 * 2**20
_PAGES_AT_ONCE = 200
_READER_WAIT_MS = 1_000
_TRIES = 20

LARGE = (
    "The database was too large to rewrite now, so a stray copy may be left in an unused part of"
    " its file. `ctxgc purge --compact` rewrites it."
)
IN_USE = (
    "A long read kept SQLite's write-ahead log from being emptied, so that may still hold a copy."
    " `ctxgc purge --compact` tries again."
)
DEAD_ROWS = (
    "PostgreSQL may hold the old bytes in its files until `ctxgc purge --compact` rewrites them,"
    " and in its write-ahead log and its replicas until it reuses those."
)


def wipe(go_on: Callable[[], None]) -> str:
    """Does what keeps no writer waiting for long. Returns what may be left."""
    if connection.vendor != "sqlite":
        _vacuum_tables("ANALYZE")  # its statistics hold samples of the values
        return DEAD_ROWS
    _merge_indexes(go_on)
    small = Path(connection.settings_dict["NAME"]).stat().st_size <= MOST_REWRITTEN_BYTES
    try:
        if small:
            _execute("VACUUM")
    except OperationalError:  # no room for the second copy, or no turn at the lock
        small = False
    return IN_USE if not _empty_log(go_on) else "" if small else LARGE


def compact() -> None:
    """Rewrites the database, however large it is. Writers wait, and on PostgreSQL readers too."""
    if connection.vendor != "sqlite":
        _vacuum_tables("FULL, ANALYZE")
        return
    _merge_indexes(lambda: None)
    _execute("VACUUM")
    if not _empty_log(lambda: None):
        raise Refused("a long read, such as a backup, is using the write-ahead log; try again")


def _merge_indexes(go_on: Callable[[], None]) -> None:
    """FTS5 keeps what was deleted, and a note of its deletion, until its segments are merged."""
    connection.ensure_connection()
    driver: sqlite3.Connection = connection.connection
    for index in INDEXES:
        pages = -_PAGES_AT_ONCE  # a negative number begins a merge of them all
        while True:
            go_on()
            before = driver.total_changes
            _execute(f"INSERT INTO {index}({index}, rank) VALUES ('merge', {pages})")
            if driver.total_changes - before < 2:
                break
            pages = _PAGES_AT_ONCE


def _empty_log(go_on: Callable[[], None]) -> bool:
    """Writers wait while this waits for readers, so it gives up soon and tries again."""
    with connection.cursor() as cursor:
        usual = cursor.execute("PRAGMA busy_timeout").fetchone()[0]
        cursor.execute(f"PRAGMA busy_timeout={_READER_WAIT_MS}")
        try:
            for _ in range(_TRIES):
                if not cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    return True
                time.sleep(_READER_WAIT_MS / 1_000)
                go_on()
            return False
        finally:
            cursor.execute(f"PRAGMA busy_timeout={usual}")


def _vacuum_tables(options: str) -> None:
    for table in connection.introspection.django_table_names(only_existing=True):
        _execute(f"VACUUM ({options}) {connection.ops.quote_name(table)}")


def _execute(statement: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement)
