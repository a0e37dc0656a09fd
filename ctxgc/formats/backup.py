"""A backup file: gzipped JSON lines, the same for every database.

A header comes first. Each table is then an object that names its columns, and an array for each
row. The last line counts the rows, so that a truncated file is detected.
"""

import base64
import gzip
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

from ctxgc.errors import BadInput

VERSION = 1
_MAX_HEADER_BYTES = 2**20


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
