"""Getting the database ready before a command uses it."""

import sqlite3

from django.db import connection

from ctxgc.actions.database.migrating import alone, migrate_all
from ctxgc.errors import Refused
from ctxgc.queries.schema import pending_migrations

OLDEST_SQLITE = (3, 35)  # for RETURNING; Django itself takes older ones


def prepare() -> None:
    """Migrates the embedded database. An outside one is shared, so that is left to its operator."""
    if connection.vendor == "sqlite":
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise Refused(
                f"this Python has SQLite {sqlite3.sqlite_version}, and 3.35 or later is needed:"
                " use a newer Python, or set CTXGC_DATABASE_URL"
            )
        with alone():
            if pending_migrations():
                migrate_all()
    elif pending_migrations():
        raise Refused("the database at CTXGC_DATABASE_URL needs migrating: run `ctxgc migrate`")
