"""The database as a whole: which migrations it has had, its tables, and one view of them all."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model

Migration = tuple[str, str]  # its app and its name


def database_name() -> str:
    """Where it is, with no password."""
    config = connection.settings_dict
    if connection.vendor == "sqlite":
        return str(config["NAME"])
    return f"PostgreSQL at {config['HOST']}:{config['PORT'] or 5432}/{config['NAME']}"


def applied_migrations() -> set[Migration]:
    return set(MigrationRecorder(connection).applied_migrations())


def known_migrations() -> set[Migration]:
    return set(MigrationLoader(None).graph.nodes)


def pending_migrations() -> set[Migration]:
    return known_migrations() - applied_migrations()


def tables_after(migrations: Collection[Migration]) -> dict[str, type[Model]]:
    """Every app's models as these migrations leave them, by their tables' names."""
    apps = MigrationLoader(None).project_state(sorted(migrations)).apps
    models = apps.get_models(include_auto_created=True)
    return {m._meta.db_table: m for m in models if m._meta.managed and not m._meta.proxy}


def unsuitability() -> str:
    """Why a PostgreSQL database would not hold or search every language, if it would not."""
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
    """All reads within it see one moment. No writer waits for it."""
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
