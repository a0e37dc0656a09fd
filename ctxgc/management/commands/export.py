from typing import Any

from django.core.management.base import CommandParser

from ctxgc.engine.values import Dialect
from ctxgc.management import base
from ctxgc.queries.history import export, export_markdown
from ctxgc.queries.lookups import get_session


class Command(base.Command):
    help = "Print a session's whole history"

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_session(parser)
        base.add_format(parser, "markdown")
        parser.add_argument(
            "--revised", action="store_true", help="with edits, in place of the originals"
        )

    def handle(self, *, session: str, format: str, revised: bool, **_: Any) -> None:
        if format == "markdown":
            self.stdout.write(export_markdown(get_session(session), revised=revised))
            return
        self.print_json(export(get_session(session), Dialect(format), revised=revised))
