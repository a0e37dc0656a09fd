"""A queue for SQLite's one write lock, shared by all threads and processes.

SQLite has none: a writer that finds the lock taken sleeps for longer and longer, while a busy one
takes it again and again. Here a writer locks a file for as long as it waits for SQLite, so that
the one who has just had a turn waits behind it.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.core.files import locks
from django.db import OperationalError, connection

_WRITES = ("BEGIN IMMEDIATE", "INSERT", "UPDATE", "DELETE")
# Only one thread of a process tries the file at a time. The others sleep until it is their turn.
_waiting = threading.Lock()


def open_lock_file(name: str) -> int:
    """A file beside the database. Closing the descriptor, or dying, releases any lock on it."""
    mode = Path(connection.settings_dict["NAME"]).stat().st_mode  # whoever may write may lock it
    return os.open(lock_file(name), os.O_CREAT | os.O_RDONLY, mode)


def lock_file(name: str) -> Path:
    return Path(f"{connection.settings_dict['NAME']}-{name}")


def join_write_queue(connection: Any, **_: Any) -> None:
    """Receives `connection_created`."""
    if connection.vendor == "sqlite" and queue_writes not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, queue_writes)


def queue_writes(execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
    database = arguments[-1]["connection"].connection
    if not sql.startswith(_WRITES) or database.in_transaction:
        return execute(sql, *arguments)
    try:
        file = open_lock_file("queue")
    except OSError:  # the disk is full or read-only, which SQLite reports
        return execute(sql, *arguments)
    try:
        if _waiting.locked() or not locks.lock(file, locks.LOCK_EX | locks.LOCK_NB):
            _wait(file, database.execute("PRAGMA busy_timeout").fetchone()[0] / 1000)
        return execute(sql, *arguments)
    finally:
        os.close(file)


def _wait(file: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    if _waiting.acquire(timeout=seconds):
        try:
            if lock_within(file, locks.LOCK_EX, deadline - time.monotonic()):
                return
        finally:
            _waiting.release()
    busy = sqlite3.OperationalError("database is locked")
    busy.sqlite_errorcode = sqlite3.SQLITE_BUSY
    raise OperationalError(*busy.args) from busy


def lock_within(file: int, kind: int, seconds: float, pause: float = 0.001) -> bool:
    """The system's own wait has no limit, and the holder may be a process that was suspended."""
    deadline = time.monotonic() + seconds
    while not locks.lock(file, kind | locks.LOCK_NB):
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
    return True
