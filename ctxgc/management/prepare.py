"""Getting the database ready before a command uses it."""

from django.conf import settings
from django.core.files import locks
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from ctxgc.errors import Refused


def prepare() -> None:
    """Migrates the embedded database. An outside one is shared, so that is left to its operator."""
    if connection.vendor != "sqlite":
        if _behind():
            raise Refused("the database needs migrating: run `ctxgc migrate`")
        return
    with (settings.DATA_FOLDER / "migrate.lock").open("w") as lock:
        locks.lock(lock, locks.LOCK_EX)  # commands that start together take turns
        if _behind():
            call_command("migrate", verbosity=0, skip_checks=True)


def _behind() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
