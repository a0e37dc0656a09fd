"""Getting the database ready before a command uses it."""

import sqlite3

from django.db import connection

from ctxgc.actions.database.migrating import migrate_all, migration_lock
from ctxgc.errors import Refused
from ctxgc.queries.schema import pending_migrations

MIN_SQLITE_VERSION = (3, 35)  # for RETURNING; Django itself takes older ones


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
                migrate_all()
    elif pending_migrations():
        raise Refused("the database at CTXGC_DATABASE_URL needs migrating: run `ctxgc migrate`")
