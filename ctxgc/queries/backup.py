"""Write a backup of the whole database from one consistent snapshot."""

from collections.abc import Generator
from contextlib import closing
from typing import IO, Any

from django.db.models import ExpressionWrapper, F, Field, Model, TextField
from django.utils import timezone

from ctxgc.errors import Refused
from ctxgc.formats.backup import BackupHeader, BackupTable, write_backup
from ctxgc.queries.schema import applied_migrations, known_migrations, snapshot, tables_after

# Sign-ins would let anyone with the file log in, and an old heartbeat would look like a worker.
EXCLUDED_TABLES = ("django_session", "ctxgc_loginlink", "ctxgc_signinfailure", "ctxgc_heartbeat")
CHUNK_ROWS = 100


def back_up(file: IO[bytes]) -> dict[str, int]:
    """Return each table's row count. Pending migrations are not applied first."""
    with snapshot():
        migrations = applied_migrations()
        if migrations - known_migrations():
            raise Refused("the database was migrated by a newer ctxgc; back it up with that one")
        header = BackupHeader(timezone.now().isoformat(timespec="seconds"), migrations)
        with closing(_tables(tables_after(migrations))) as tables:
            return write_backup(file, header, tables)


def stored_fields(model: type[Model]) -> "dict[str, Field[Any, Any]]":
    """The model's non-generated fields, by column name."""
    fields = model._meta.local_concrete_fields
    return {str(field.column): field for field in fields if not field.generated}


def is_text_field(field: "Field[Any, Any]") -> bool:
    """Text is stored the same way on both databases, so it is copied without conversion."""
    return field.get_internal_type() in ("TextField", "CharField")


def _tables(models: dict[str, type[Model]]) -> Generator[BackupTable, None, None]:
    for name in sorted(models.keys() - EXCLUDED_TABLES):
        fields = stored_fields(models[name])
        values = [
            ExpressionWrapper(F(f.attname), TextField()) if is_text_field(f) else F(f.attname)
            for f in fields.values()
        ]
        rows: Any = models[name]._base_manager.order_by("pk").values_list(*values)
        with closing(rows.iterator(CHUNK_ROWS)) as streamed:
            yield BackupTable(name, list(fields), streamed)
