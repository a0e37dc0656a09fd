"""A backup file: gzipped JSON lines, the same for every database.

A header comes first. Each table is then an object that names its columns, and an array for each
row. The last line counts the rows, so that a truncated file is detected.
"""

import base64
import gzip
import json
import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import IO, Any

from django.db.models import ExpressionWrapper, F, Field, Model, TextField
from django.utils import timezone

from ctxgc.errors import BadInput, Refused
from ctxgc.models.schema import applied_migrations, known_migrations, snapshot, tables_after

VERSION = 1
_MAX_HEADER_BYTES = 2**20
# Sign-ins would let anyone with the file log in, and an old heartbeat would look like a worker.
EXCLUDED_TABLES = ("django_session", "ctxgc_loginlink", "ctxgc_signinfailure", "ctxgc_heartbeat")
CHUNK_ROWS = 100


@dataclass(frozen=True, slots=True)
class BackupHeader:
    created: str
    migrations: set[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class BackupTable:
    name: str
    columns: Sequence[str]
    rows: Iterable[Sequence[Any]]


def write_backup(
    file: IO[bytes], header: BackupHeader, tables: Iterable[BackupTable]
) -> dict[str, int]:
    """Write the file, and return the number of rows in each table."""
    encode = json.JSONEncoder(separators=(",", ":"), default=_as_text).encode
    counts = {}
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file) as compressed:

        def write(line: object) -> None:
            compressed.write(f"{encode(line)}\n".encode())

        migrations = sorted(header.migrations)
        write({"ctxgc_backup": VERSION, "created": header.created, "migrations": migrations})
        for table in tables:
            write({"table": table.name, "columns": table.columns})
            counts[table.name] = 0
            for row in table.rows:
                write(row)
                counts[table.name] += 1
        write({"rows": counts})
    return counts


def _as_text(value: object) -> str:
    """Encode a non-JSON value as a string that Django's fields can parse."""
    return base64.b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)


class BackupReader:
    """Reads a backup file. Consume each table's rows before asking for the next table."""

    def __init__(self, file: IO[bytes]) -> None:
        self._gzip = gzip.GzipFile(mode="rb", fileobj=file)
        self.counts: dict[str, int] = {}
        try:
            first = self._read(_MAX_HEADER_BYTES)
            if first["ctxgc_backup"] == VERSION:
                migrations = {(app, name) for app, name in first["migrations"]}
                self.header = BackupHeader(first["created"], migrations)
                return
        except (BadInput, LookupError, TypeError, ValueError):
            raise BadInput("this is not a file that `ctxgc backup` wrote") from None
        raise BadInput("the backup is from a newer ctxgc; upgrade this one")

    def tables(self) -> Iterator[BackupTable]:
        self._line = self._read()
        while isinstance(self._line, dict) and self._line.keys() == {"table", "columns"}:
            name, columns = self._line["table"], self._line["columns"]
            yield BackupTable(name, columns, self._rows(name, len(columns)))
        # gzip verifies its checksum only when it is read to the end.
        if self._line != {"rows": self.counts} or self._read() is not None:
            raise BadInput("the backup is damaged: it is not complete")

    def _rows(self, table: str, width: int) -> Iterator[list[Any]]:
        self.counts[table] = 0
        while isinstance(line := self._read(), list) and len(line) == width:
            self.counts[table] += 1
            yield line
        self._line = line

    def _read(self, max_bytes: int = -1) -> Any:
        try:
            return json.loads(self._gzip.readline(max_bytes) or "null")
        except (EOFError, gzip.BadGzipFile, zlib.error, ValueError, RecursionError):
            raise BadInput("the backup is damaged or cut short") from None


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
