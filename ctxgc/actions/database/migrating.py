"""Run migrations, one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.files import locks
from django.core.management import call_command
from django.core.management.commands import migrate
from django.db import connection

from ctxgc.errors import Refused
from ctxgc.queries.schema import encoding_problem

CREATE_DATABASE = "createdb --template=template0 --encoding=UTF8 --locale=C.UTF-8"
_ADVISORY_LOCK_ID = int.from_bytes(b"ctxgc")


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
