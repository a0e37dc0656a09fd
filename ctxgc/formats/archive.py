"""ctxgc's own archive of a session: a JSON list of a header, one row to a line, and a checksum."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ctxgc.errors import BadInput
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.values import FileRecord, Json

VERSION = 1
_VERSION_KEY = "ctxgc_archive"


@dataclass(frozen=True, slots=True)
class ArchiveRow:
    table: str
    columns: Json
    place: str = ""


@dataclass(frozen=True, slots=True)
class Archive:
    """A lazily read archive. The checksum comes last, so trust no row until all have been read."""

    rows: Iterator[ArchiveRow]


def detect(value: Any) -> bool:
    return isinstance(value, dict) and _VERSION_KEY in value


def render(rows: Iterable[ArchiveRow]) -> Iterator[str]:
    checksum = hashlib.sha256()
    yield f"[{dumps({_VERSION_KEY: VERSION})},\n"
    for row in rows:
        checksum.update((line := dumps({row.table: row.columns})).encode())
        yield f"{line},\n"
    yield f"{dumps({'sha256': checksum.hexdigest()})}]\n"


def parse(header: FileRecord, records: Iterator[FileRecord]) -> Archive:
    if header.value[_VERSION_KEY] != VERSION:
        raise BadInput("the archive is from a newer ctxgc; upgrade this one")
    return Archive(_rows(records))


def _rows(records: Iterator[FileRecord]) -> Iterator[ArchiveRow]:
    checksum = hashlib.sha256()
    for record in records:
        if record.value == {"sha256": checksum.hexdigest()}:
            if extra := next(records, None):
                raise BadInput("there is more after the end of the archive", extra.place)
            return
        entries = list(record.value.items()) if isinstance(record.value, dict) else []
        if len(entries) != 1 or not isinstance(entries[0][1], dict):
            raise BadInput("the archive has been changed or damaged")
        checksum.update(dumps(record.value).encode())
        yield ArchiveRow(*entries[0], record.place)
    raise BadInput("the archive is cut off")
