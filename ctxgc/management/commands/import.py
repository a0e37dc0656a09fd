import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from ctxgc.actions.accounts import first_admin
from ctxgc.actions.actor import COMMAND_LINE
from ctxgc.actions.importing import Imported, import_file
from ctxgc.actions.sessions import Setup
from ctxgc.errors import BadInput
from ctxgc.management import base
from ctxgc.management.report import printable, warnings
from ctxgc.queries.lookups import get_policy

SUFFIXES = (".json", ".jsonl", ".ndjson")
MARKDOWN_NAMES = ("history.md", "summary.md")


class Command(base.Command):
    help = "Import conversations from files or folders"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "paths", nargs="+", type=Path, metavar="PATH", help="a file, or a folder to search"
        )
        parser.add_argument("--policy", metavar="NAME", help="default for new sessions: tracing")
        base.add_budget(parser, "default: the model's window, less room for the reply")
        parser.add_argument("--model", metavar="NAME", help="default: the one that the file names")
        parser.add_argument(
            "--parent", metavar="SESSION", help="import as sub-agents of this session"
        )
        parser.add_argument("--json", action="store_true", help="print the result as JSON")

    def handle(self, *, paths: list[Path], json: bool, **options: Any) -> None:
        setup = Setup(policy=options["policy"], budget=options["budget"], model=options["model"])
        if setup.policy is not None:
            get_policy(setup.policy)
        owner = first_admin()
        sessions: list[dict[str, Any]] = []
        skipped: list[dict[str, str]] = []
        failed = False
        for path, wanted in (found for given in paths for found in _files(given)):
            try:
                if not wanted:
                    raise BadInput(f"not a {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]} file")
                for imported in import_file(path, owner, COMMAND_LINE, setup, options["parent"]):
                    session = imported.session
                    sessions.append(
                        {"id": session.id, "title": session.title, "added": imported.added}
                    )
                    self.report(imported, quiet=json)
            except BadInput as error:
                failed |= wanted
                where = ", ".join(filter(None, (str(path), error.place)))
                skipped.append({"where": where, "reason": error.cause})
                self.tell(printable(f"{where}: {error.cause}"))
        if json:
            self.print_json({"sessions": sessions, "skipped": skipped})
        if failed or not sessions:
            sys.exit(1)

    def report(self, imported: Imported, *, quiet: bool) -> None:
        session = imported.session
        if not quiet:
            self.stdout.write(
                f"{session.id}  {printable(session.title)}: {imported.added:,} messages added;"
                f" history {session.history_tokens:,} tokens, payload {session.payload_tokens:,}"
            )
        for warning in warnings(session.id):
            self.tell(f"{session.id}: {warning}")


def _files(path: Path) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it should be read. A folder with none stands for itself."""
    if not path.is_dir():
        yield path, True
        return
    inside = (found for found in sorted(path.rglob("*")) if found.is_file())
    files = [f for f in inside if not any(p.startswith(".") for p in f.relative_to(path).parts)]
    yield from ((file, _wanted(file)) for file in files or [path])


def _wanted(file: Path) -> bool:
    """Most Markdown in a folder is somebody's notes, and no fault of the import."""
    return file.suffix.lower() in SUFFIXES or file.name in MARKDOWN_NAMES
