"""Wiping from the database's files what is no longer in its rows."""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from django.db import OperationalError, connection

from ctxgc.actions.purge import postgresql
from ctxgc.errors import Refused
from ctxgc.models.search import INDEXES

# Rewriting the file keeps writers waiting: some seconds at this size.
MOST_REWRITTEN_BYTES = 200 * 2**20
_PAGES_AT_ONCE = 200
_READER_WAIT_MS = 1_000
_TRIES = 20


def wipe(go_on: Callable[[], None]) -> bool:
    """Does what keeps no writer waiting for long, and says whether that was enough."""
    if connection.vendor != "sqlite":
        return False
    _merge_indexes(go_on)
    small = size() <= MOST_REWRITTEN_BYTES
    try:
        if small:
            _execute("VACUUM")
    except OperationalError:  # no room for the second copy, or no turn at the lock
        small = False
    return _empty_log(go_on) and small


def rewrite(go_on: Callable[[], None]) -> str:
    """However large it is. Writers wait, and on PostgreSQL readers too. Returns what is left."""
    if connection.vendor != "sqlite":
        return postgresql.rewrite(go_on)
    _merge_indexes(go_on)
    _execute("VACUUM")
    if not _empty_log(go_on):
        raise Refused("the database can't be rewritten during a long read, such as a backup")
    return ""


def size() -> int:
    """In bytes."""
    if connection.vendor != "sqlite":
        return postgresql.size()
    return Path(connection.settings_dict["NAME"]).stat().st_size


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


def _execute(statement: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement)
