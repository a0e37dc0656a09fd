"""Prepares the database before a command uses it. One process migrates at a time."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.files import locks
from django.core.management import call_command
from django.core.management.commands import migrate
from django.db import connection

from ctxgc.errors import Refused
from ctxgc.models.schema import encoding_problem, pending_migrations

CREATE_DATABASE = "createdb --template=template0 --encoding=UTF8 --locale=C.UTF-8"
_ADVISORY_LOCK_ID = int.from_bytes(b"ctxgc")
MIN_SQLITE_VERSION = (3, 35)  # for RETURNING; Django itself takes older ones


@contextmanager
def migration_lock() -> Iterator[None]:
    """Hold a lock so that only one process changes the schema at a time."""
    if connection.vendor == "sqlite":
        with (settings.DATA_FOLDER / "migrate.lock").open("w") as lock:
            locks.lock(lock, locks.LOCK_EX)
            yield
        return
    if cause := encoding_problem():
        raise Refused(f"{cause}; make one with `{CREATE_DATABASE}`")
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_ADVISORY_LOCK_ID])
        try:
            yield
        finally:
            if connection.is_usable():
                cursor.execute("SELECT pg_advisory_unlock(%s)", [_ADVISORY_LOCK_ID])


def migrate_all() -> None:
    """Call with the migration lock held. Also adds missing built-in policies and schedules."""
    call_command(migrate.Command(), verbosity=0, skip_checks=True)


def prepare_database() -> None:
    """Migrate SQLite. PostgreSQL may be shared, so there the operator must run the migration."""
    if connection.vendor == "sqlite":
        if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
            raise Refused(
                f"this Python has SQLite {sqlite3.sqlite_version}, and 3.35 or later is needed:"
                " use a newer Python, or set CTXGC_DATABASE_URL"
            )
        with migration_lock():
            if pending_migrations():
                if sys.stderr.isatty():  # it takes seconds at first, and minutes at a large upgrade
                    print("ctxgc: preparing the database…", file=sys.stderr)
                migrate_all()
    elif pending_migrations():
        raise Refused("the database at CTXGC_DATABASE_URL needs migrating: run `ctxgc migrate`")
