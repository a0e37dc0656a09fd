"""What all of ctxgc's commands share."""

import argparse
import io
import sys
from pathlib import Path
from typing import Any, NoReturn

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from ctxgc.engine.limits import parse_budget, validate_budget
from ctxgc.engine.pressure import Health
from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput, Refused
from ctxgc.formats.files import read_file
from ctxgc.formats.jsontext import dumps
from ctxgc.models import Run
from ctxgc.ops.migrate import prepare_database
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.payload import next_payload
from ctxgc.web.formatting import concession_texts


class Command(BaseCommand):
    """Results go to standard output, and a failure is one line on standard error."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        name = subcommand.replace("_", "-")

        def fail(message: str) -> NoReturn:
            raise Refused(f"{message} (see `ctxgc {name} --help`)")

        parser = super().create_parser(prog_name, name, allow_abbrev=False, **kwargs)
        parser.error = fail  # type: ignore[method-assign]
        return parser

    def execute(self, *args: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")
        self.prepare()
        return super().execute(*args, **options)

    def prepare(self) -> None:
        prepare_database()

    def print_json(self, value: Any) -> None:
        self.stdout.write(dumps(value, indent=2))

    def tell(self, text: str) -> None:
        """Print progress or a warning on standard error."""
        self.stderr.write(text, style_func=str)

    def print_warnings(self, session_id: str, run: Run | None = None) -> None:
        for concession in concession_texts(run):
            self.tell(concession)
        if get_session(session_id).health != Health.OK:
            self.tell(next_payload(session_id).advice)


def add_session_argument(parser: CommandParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="its id, from `ctxgc sessions`")


def add_budget_option(parser: CommandParser, help: str, action: str = "store") -> None:
    parser.add_argument("--budget", type=_parse_budget, action=action, metavar="N", help=help)


def add_format_option(parser: CommandParser, *others: str) -> None:
    formats = [*(dialect.value for dialect in Dialect), *others]
    parser.add_argument(
        "--format", choices=formats, default=formats[0], help="default: %(default)s"
    )


def _parse_budget(text: str) -> int:
    try:
        return validate_budget(parse_budget(text))
    except BadInput as error:
        raise argparse.ArgumentTypeError(error.cause) from None


def require_redis() -> None:
    if not settings.REDIS_URL:
        raise Refused("CTXGC_REDIS_URL is not set; without it, `ctxgc serve` does this itself")


def read_text(path: Path) -> str:
    try:
        return read_file(path)
    except BadInput as error:
        raise error.within(str(path)) from None
