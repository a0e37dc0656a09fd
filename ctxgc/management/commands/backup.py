import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from ctxgc.errors import Refused
from ctxgc.management import base
from ctxgc.management.report import describe_backup
from ctxgc.models.schema import applied_migrations
from ctxgc.ops.backup import back_up


class Command(base.Command):
    help = "Write the whole database to one file, while ctxgc runs"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", help="or - for standard output")
        parser.add_argument("--replace", action="store_true", help="overwrite the file")

    def prepare(self) -> None:
        """Don't migrate an existing database: a backup before an upgrade must not upgrade it."""
        if not applied_migrations():
            super().prepare()

    def handle(self, *, file: str, replace: bool, **_: Any) -> None:
        try:
            counts = _back_up_to_stdout() if file == "-" else _back_up_to_file(Path(file), replace)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise Refused(f"can't write the backup to {file}: {error.strerror}") from None
        self.tell(f"Backed up {describe_backup(counts)}.")


def _back_up_to_stdout() -> dict[str, int]:
    if sys.stdout.isatty():
        raise Refused("a backup is not text; send standard output to a file or a pipe")
    counts = back_up(sys.stdout.buffer)
    sys.stdout.buffer.flush()
    return counts


def _back_up_to_file(path: Path, replace: bool) -> dict[str, int]:
    """Write a private temporary file, sync it and rename it, so no partial backup is left."""

    def check_target() -> None:
        if path.exists() and not path.is_file():
            raise Refused(f"{path} is not a file; give a file's name, or - for standard output")
        if path.exists() and not replace:
            raise Refused(f"{path} exists; add --replace to overwrite it")

    check_target()
    descriptor, temporary = tempfile.mkstemp(".partial", f".{path.name}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            counts = back_up(file)
            file.flush()
            os.fsync(descriptor)
        check_target()
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    return counts
