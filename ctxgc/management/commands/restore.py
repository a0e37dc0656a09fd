import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from ctxgc.errors import Refused
from ctxgc.management import base
from ctxgc.management.report import describe_backup, printable
from ctxgc.models.schema import pending_migrations
from ctxgc.ops.backup import BackupReader
from ctxgc.ops.restore import restore_backup


class Command(base.Command):
    help = "Fill the database from a backup, made on either kind of database"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", help="or - for standard input")
        parser.add_argument(
            "--replace", action="store_true", help="discard all that the database has now"
        )

    def prepare(self) -> None:
        """Don't migrate: the backup decides which tables there should be."""

    def handle(self, *, file: str, replace: bool, **_: Any) -> None:
        try:
            with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as source:
                backup = BackupReader(source)
                restore_backup(backup, replace=replace)
        except OSError as error:
            raise Refused(f"can't restore from {file}: {error.strerror}") from None
        created = printable(backup.header.created)
        self.stdout.write(f"Restored {describe_backup(backup.counts)}, as of {created}.")
        if pending_migrations():
            self.tell("The backup is from an earlier ctxgc. Run `ctxgc migrate` next.")
