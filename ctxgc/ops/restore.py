"""Replace the database's contents with a backup, all or nothing."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management.color import no_style
from django.db import DataError, IntegrityError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Model

from ctxgc.engine.policy import BUILT_IN_POLICIES
from ctxgc.errors import BadInput, Refused
from ctxgc.jobs.heartbeats import worker_is_up
from ctxgc.models import schema
from ctxgc.models.project import DEFAULT_PROJECT
from ctxgc.ops.backup import (
    EXCLUDED_TABLES,
    BackupReader,
    BackupTable,
    is_text_field,
    stored_fields,
)
from ctxgc.ops.migrate import migrate_all, migration_lock
from ctxgc.sessions.claims import settle_failed_writes
from ctxgc.sessions.lookups import BATCH_SIZE

# Tables that migrations fill, which don't count as data. Edited schedules need no check, since
# editing them takes a user, and a user does count.
_SEEDED_TABLES = (
    *("auth_permission", "django_content_type", "django_celery_beat_"),
    *("ctxgc_policy", "ctxgc_project"),
)

Tables = dict[str, type[Model]]


def restore_backup(backup: BackupReader, *, replace: bool = False) -> None:
    if backup.header.migrations - schema.known_migrations():
        raise BadInput("the backup is from a newer ctxgc; upgrade this one")
    with migration_lock():
        if connection.vendor == "sqlite":
            _restore_sqlite(backup, replace)
        else:
            _restore_postgresql(backup, replace)
        if not schema.pending_migrations():
            settle_failed_writes()  # one that was under way has its staged rows in the backup


def _restore_sqlite(backup: BackupReader, replace: bool) -> None:
    """Build a new database file, then copy it over the real one, which may be of any version."""
    present = schema.tables_after(schema.applied_migrations() & schema.known_migrations())
    _check_can_restore(present, replace)
    with tempfile.TemporaryDirectory(prefix="restoring-", dir=settings.DATA_FOLDER) as folder:
        draft = Path(folder, "draft.sqlite3")
        with _connected_to(draft):
            tables = _create_tables(backup)
            # With checks on, each reference to a row that is not yet inserted costs a table scan.
            with connection.constraint_checks_disabled(), transaction.atomic():
                _load_tables(tables, backup)
            migrate_all()
        _check_can_restore(present, replace)
        connection.ensure_connection()
        with closing(sqlite3.connect(draft)) as source, connection.wrap_database_errors:
            source.backup(connection.connection)


@contextmanager
def _connected_to(path: Path) -> Iterator[None]:
    """Point the default connection at another file. Migrations always use that connection."""
    real = connection.settings_dict["NAME"]
    connection.close()
    connection.settings_dict["NAME"] = path
    try:
        yield
    finally:
        connection.close()
        connection.settings_dict["NAME"] = real


def _restore_postgresql(backup: BackupReader, replace: bool) -> None:
    """Restore at the backup's schema version. `ctxgc migrate` applies any later migrations."""
    applied = schema.applied_migrations()
    if applied and applied != backup.header.migrations:
        raise Refused(
            "the database's tables are of another version than the backup's;"
            " restore into a new, empty database"
        )
    tables = schema.tables_after(applied) if applied else _create_tables(backup)
    if not applied and not schema.pending_migrations():
        migrate_all()  # so that the database still works if the backup is damaged
    with transaction.atomic(), connection.cursor() as cursor:
        _check_can_restore(tables, replace)  # also before locking, so that a refusal blocks nobody
        names = ", ".join(map(connection.ops.quote_name, tables))
        cursor.execute(f"LOCK TABLE {names}")
        _check_can_restore(tables, replace)
        _load_tables(tables, backup)
        for statement in connection.ops.sequence_reset_sql(no_style(), list(tables.values())):
            cursor.execute(statement)
        cursor.execute(f"ANALYZE {names}")


def _check_can_restore(tables: Tables, replace: bool) -> None:
    if "ctxgc_heartbeat" in tables and worker_is_up():
        raise Refused(
            "ctxgc is running on this database, or was within the last minute; stop it first"
        )
    if not replace and _has_data(tables):
        raise Refused("the database already has data; add --replace to discard it all")


def _has_data(tables: Tables) -> bool:
    if policies := tables.get("ctxgc_policy"):
        rows = policies._base_manager.values_list("name", "description", "settings")
        if any(BUILT_IN_POLICIES.get(name) != tuple(rest) for name, *rest in rows):
            return True
    if projects := tables.get("ctxgc_project"):
        untouched = {f.name: f.get_default() for f in projects._meta.fields if not f.primary_key}
        if projects._base_manager.exclude(name=DEFAULT_PROJECT, **untouched).exists():
            return True
    own = (
        tables[name] for name in tables if not name.startswith((*_SEEDED_TABLES, *EXCLUDED_TABLES))
    )
    return any(model._base_manager.exists() for model in own)


def _create_tables(backup: BackupReader) -> Tables:
    executor, wanted = MigrationExecutor(connection), backup.header.migrations
    graph = executor.loader.graph
    plan = executor.migration_plan(graph.leaf_nodes())
    executor.migrate(None, [step for step in plan if (step[0].app_label, step[0].name) in wanted])
    return schema.tables_after(wanted)


def _load_tables(tables: Tables, backup: BackupReader) -> None:
    with connection.cursor() as cursor:
        for statement in connection.ops.sql_flush(no_style(), list(tables)):
            cursor.execute(statement)
    place = ""
    try:
        for table in backup.tables():
            place = f"table {table.name}"
            model = tables.get(table.name)
            if not model or set(table.columns) != stored_fields(model).keys():
                raise BadInput("it is not as the backup's migrations make it", place)
            _insert(model, table)
        place = ""
        connection.check_constraints()
    except (DataError, IntegrityError, ValidationError) as error:
        raise BadInput(str(error).partition("\n")[0], place) from None


def _insert(model: type[Model], table: BackupTable) -> None:
    """The search indexes update themselves, as on any insert."""
    quote = connection.ops.quote_name
    target = f"{quote(table.name)} ({', '.join(map(quote, table.columns))})"
    rows = _database_values(model, table)
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if connection.vendor == "sqlite":
            placeholders = ", ".join(["%s"] * len(table.columns))
            cursor.executemany(f"INSERT INTO {target} VALUES ({placeholders})", rows)  # type: ignore[arg-type]
            return
        # With a single COPY, rows that the server has yet to index would pile up in this process.
        for first in rows:
            with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in chain([first], islice(rows, BATCH_SIZE)):
                    copy.write_row(row)


def _database_values(model: type[Model], table: BackupTable) -> Iterator[list[Any]]:
    fields = enumerate(map(stored_fields(model).__getitem__, table.columns))
    converted = [
        (n, field) for n, field in fields if not (is_text_field(field) or field.is_relation)
    ]
    for row in map(list, table.rows):
        for n, field in converted:
            row[n] = field.get_db_prep_save(field.to_python(row[n]), connection)
        yield row
