import io
from typing import Any

from django.core.management.base import CommandParser

from ctxgc.imports.exports import export_to_file
from ctxgc.management import base


class Command(base.Command):
    help = "Print a session's whole history, or its archive"

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_session_argument(parser)
        base.add_format_option(parser, "markdown", "archive")
        parser.add_argument(
            "--revised", action="store_true", help="with edits, in place of the originals"
        )

    def handle(self, *, session: str, format: str, revised: bool, **_: Any) -> None:
        file = export_to_file(session, format, revised=revised)
        with io.TextIOWrapper(file, encoding="utf-8", newline="") as lines:
            for line in lines:
                self.stdout.write(line, ending="")
