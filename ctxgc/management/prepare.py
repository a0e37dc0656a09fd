"""Getting the database ready before a command uses it."""

from django.db import connection

from ctxgc.actions.migrating import alone, migrate_all
from ctxgc.errors import Refused
from ctxgc.queries.schema import pending_migrations


def prepare() -> None:
    """Migrates the embedded database. An outside one is shared, so that is left to its operator."""
    if connection.vendor == "sqlite":
        with alone():
            if pending_migrations():
                migrate_all()
    elif pending_migrations():
        raise Refused("the database at CTXGC_DATABASE_URL needs migrating: run `ctxgc migrate`")
