"""Wipe deleted text from the database's files."""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from django.db import OperationalError, connection

from ctxgc.errors import Refused
from ctxgc.models.search import SEARCH_INDEXES
from ctxgc.purge import postgresql

# VACUUM blocks writers: for a few seconds at this size.
MAX_VACUUM_BYTES = 200 * 2**20
_PAGES_PER_MERGE = 200
_READER_WAIT_MS = 1_000
_CHECKPOINT_TRIES = 20


def wipe(check_stop: Callable[[], None]) -> bool:
    """Wipe as much as possible without blocking writers for long. True if nothing is left."""
    if connection.vendor != "sqlite":
        return False
    _merge_indexes(check_stop)
    small = database_bytes() <= MAX_VACUUM_BYTES
    try:
        if small:
            _execute("VACUUM")
    except OperationalError:  # no disk space for the copy, or the lock timed out
        small = False
    return _truncate_wal(check_stop) and small


def rewrite_database(check_stop: Callable[[], None]) -> str:
    """Blocks writers, and on PostgreSQL readers too. Returns where old bytes may still remain."""
    if connection.vendor != "sqlite":
        return postgresql.rewrite_database(check_stop)
    _merge_indexes(check_stop)
    _execute("VACUUM")
    if not _truncate_wal(check_stop):
        raise Refused("the database can't be rewritten during a long read, such as a backup")
    return ""


def database_bytes() -> int:
    if connection.vendor != "sqlite":
        return postgresql.database_bytes()
    return Path(connection.settings_dict["NAME"]).stat().st_size


def _merge_indexes(check_stop: Callable[[], None]) -> None:
    """FTS5 keeps deleted terms, and their delete markers, until its segments are merged."""
    connection.ensure_connection()
    driver: sqlite3.Connection = connection.connection
    for index in SEARCH_INDEXES:
        pages = -_PAGES_PER_MERGE  # a negative number begins a merge of them all
        while True:
            check_stop()
            before = driver.total_changes
            _execute(f"INSERT INTO {index}({index}, rank) VALUES ('merge', {pages})")
            if driver.total_changes - before < 2:
                break
            pages = _PAGES_PER_MERGE


def _truncate_wal(check_stop: Callable[[], None]) -> bool:
    """Truncate the WAL. Waiting for readers blocks writers, so wait briefly and retry."""
    with connection.cursor() as cursor:
        previous = cursor.execute("PRAGMA busy_timeout").fetchone()[0]
        cursor.execute(f"PRAGMA busy_timeout={_READER_WAIT_MS}")
        try:
            for _ in range(_CHECKPOINT_TRIES):
                if not cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    return True
                time.sleep(_READER_WAIT_MS / 1_000)
                check_stop()
            return False
        finally:
            cursor.execute(f"PRAGMA busy_timeout={previous}")


def _execute(statement: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement)
