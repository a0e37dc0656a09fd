"""The database as a whole: its migrations, its tables and consistent snapshots."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model

MigrationKey = tuple[str, str]  # its app and its name


def database_name() -> str:
    """The database's location for display, without the password."""
    config = connection.settings_dict
    if connection.vendor == "sqlite":
        return str(config["NAME"])
    return f"PostgreSQL at {config['HOST']}:{config['PORT'] or 5432}/{config['NAME']}"


def applied_migrations() -> set[MigrationKey]:
    return set(MigrationRecorder(connection).applied_migrations())


def known_migrations() -> set[MigrationKey]:
    return set(MigrationLoader(None).graph.nodes)


def pending_migrations() -> set[MigrationKey]:
    return known_migrations() - applied_migrations()


def tables_after(migrations: Collection[MigrationKey]) -> dict[str, type[Model]]:
    """Every app's models as these migrations leave them, by their tables' names."""
    apps = MigrationLoader(None).project_state(sorted(migrations)).apps
    models = apps.get_models(include_auto_created=True)
    return {m._meta.db_table: m for m in models if m._meta.managed and not m._meta.proxy}


def encoding_problem() -> str:
    """Why this PostgreSQL database can't store or search every language, or "" if it can."""
    if connection.vendor == "sqlite":
        return ""
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_setting('server_encoding')")
        if (encoding := cursor.fetchone()[0]) != "UTF8":
            return f"the database's encoding is {encoding}"
        cursor.execute("SELECT upper('é') = 'É'")
        return "" if cursor.fetchone()[0] else "the database's locale knows only English letters"


@contextmanager
def snapshot() -> Iterator[None]:
    """Give all reads in the block one consistent view, without blocking writers."""
    if connection.in_atomic_block:
        yield
    elif connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("BEGIN DEFERRED")  # `atomic` would take the lock for writing
            try:
                yield
            finally:
                connection.connection.rollback()
    else:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield
