import gc
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from django.core.management.base import CommandParser
from rich.console import Console
from rich.progress import Progress

from ctxgc.accounts.users import get_or_create_admin
from ctxgc.engine.pressure import Health
from ctxgc.errors import BadInput, Refused
from ctxgc.formats.sources import FileContent, InputFile, list_input_files, unpack_file
from ctxgc.imports.files import Imported, Importer, ImportProblem, import_sources
from ctxgc.imports.local import AgentLogs
from ctxgc.imports.watch import FileWatcher
from ctxgc.management import base
from ctxgc.management.local_import import list_and_confirm, point_to_lab
from ctxgc.management.report import printable
from ctxgc.models.project import DEFAULT_PROJECT
from ctxgc.models.token import UserInProject
from ctxgc.sessions.actor import COMMAND_LINE
from ctxgc.sessions.lookups import get_policy, get_project, get_session
from ctxgc.sessions.setup import Setup

STANDARD_INPUT = Path("-")
WATCH_SECONDS = 1
# At Python's default of 700, cycle collection takes a tenth of an import's time.
PYTHON_GC_THRESHOLD = 50_000


class Command(base.Command):
    help = "Import conversations from files, folders or archives"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "paths",
            nargs="*",
            type=Path,
            metavar="PATH",
            help="a file, a folder to search, or - for standard input",
        )
        parser.add_argument(
            "--local",
            action="store_true",
            help="find your Claude Code, Codex, Gemini CLI and opencode logs",
        )
        parser.add_argument("--yes", action="store_true", help="with --local, don't ask first")
        parser.add_argument("--policy", metavar="NAME", help="default for new sessions: tracing")
        base.add_budget_option(parser, "default: the model's window, less room for the reply")
        parser.add_argument("--model", metavar="NAME", help="default: the one that the file names")
        parser.add_argument(
            "--parent", metavar="SESSION", help="import as sub-agents of this session"
        )
        parser.add_argument("--project", metavar="NAME", help="import into this project")
        output = parser.add_mutually_exclusive_group()
        output.add_argument("--json", action="store_true", help="print the result as JSON")
        output.add_argument(
            "--watch", action="store_true", help="go on importing what is written, until Ctrl-C"
        )

    def handle(
        self, *, paths: list[Path], json: bool, watch: bool, local: bool, **options: Any
    ) -> None:
        if local and (paths or watch):
            raise Refused("--local takes no PATH and no --watch (see `ctxgc import --help`)")
        if not (local or paths):
            raise Refused("give a PATH to import, or --local (see `ctxgc import --help`)")
        setup = Setup(policy=options["policy"], budget=options["budget"], model=options["model"])
        if setup.policy is not None:
            get_policy(setup.policy)
        parent = get_session(options["parent"]) if options["parent"] else None
        project = get_project(
            options["project"] or (parent.project_id if parent else DEFAULT_PROJECT)
        )
        if parent and parent.project_id != project.name:
            raise Refused(f"session {parent.id} is in project {parent.project_id}, not {project}")
        owner = UserInProject(get_or_create_admin(), project)
        importer = Importer(owner, COMMAND_LINE, setup, options["parent"], reconfigures=True)
        gc.set_threshold(PYTHON_GC_THRESHOLD)
        if watch:
            self.watch(paths, importer)
        found = list_and_confirm(project.name, yes=options["yes"]) if local else []
        sessions: list[dict[str, Any]] = []
        skipped: list[dict[str, str]] = []
        failed = False
        with Progress(
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            disable=not sys.stderr.isatty(),
            redirect_stdout=sys.stdout.isatty(),
        ) as bar:
            sources = _local_sources(found, bar) if local else _sources(paths, bar)
            for result in import_sources(sources, importer):
                # Nearly every agent's log has bookkeeping, and those notes would bury the faults.
                if not (local and isinstance(result, ImportProblem) and result.harmless):
                    _report(result, quiet=json)
                if isinstance(result, ImportProblem):
                    failed |= result.failed
                    skipped.append(result.entry)
                else:
                    sessions.append(result.entry)
        if json:
            self.print_json({"sessions": sessions, "skipped": skipped})
        if local and sessions:
            sys.stdout.flush()
            ids = list(dict.fromkeys(entry["id"] for entry in sessions))
            point_to_lab(owner.user, ids, setup, changed=any(each["added"] for each in sessions))
        if failed or not sessions:
            sys.exit(1)

    def watch(self, paths: list[Path], importer: Importer) -> NoReturn:
        for path in paths:
            if not path.exists():
                raise Refused(f"{printable(str(path))}: no such folder to watch")
        self.tell("Watching for new messages; Ctrl-C stops.")
        watch = FileWatcher(paths)
        reported: set[ImportProblem] = set()
        while True:
            for result in import_sources(watch.changed(), importer):
                if isinstance(result, ImportProblem) and result not in reported:
                    reported.add(result)
                    _report(result)
                elif isinstance(result, Imported) and (result.added or result.reconfigured):
                    _report(result)
            importer = replace(importer, reconfigures=False)  # keep later edits to the settings
            sys.stdout.flush()
            time.sleep(WATCH_SECONDS)


def _report(result: Imported | ImportProblem, *, quiet: bool = False) -> None:
    """Uses `print`, whose lines go above the progress bar."""
    if isinstance(result, ImportProblem):
        outcome = (" (partly read)" if result.partial else " (not imported)") * result.failed
        print(printable(f"{result.where}: {result.reason}{outcome}"), file=sys.stderr)
        return
    session = result.session
    if not quiet:
        print(
            f"{session.id}  {printable(session.title)}: {result.added:,} messages added;"
            f" history {session.history_tokens:,} tokens, payload {session.payload_tokens:,}"
        )
    if result.reconfigured:
        print(f"{session.id}: its settings were changed to those given", file=sys.stderr)
    if advice := Health(session.health).advice:
        print(f"{session.id}: {advice}", file=sys.stderr)


def _sources(paths: list[Path], bar: Progress) -> Iterator[FileContent]:
    files: list[tuple[InputFile | None, Path]] = []
    for path in paths:
        files.extend(list_input_files(path) or [(None, path)])
    sizes = [_size(path) if file and file.wanted else 0 for file, path in files]
    task, done = bar.add_task("Importing", total=sum(sizes)), 0
    for (file, path), size in zip(files, sizes, strict=True):

        def advance(share: float, done: int = done, size: int = size) -> None:
            bar.update(task, completed=done + share * size)

        if path == STANDARD_INPUT:
            yield from unpack_file(InputFile("standard input", "stdin"), sys.stdin.buffer, advance)
        elif file:
            yield from unpack_file(file, path, advance)
        else:
            yield FileContent.failing(
                InputFile(str(path), path.name), BadInput("the folder has no files")
            )
        done += size


def _local_sources(found: list[AgentLogs], bar: Progress) -> Iterator[FileContent]:
    for each in found:
        if each.fault:
            yield FileContent.failing(InputFile(str(each.place), ""), BadInput(each.fault))
    for log in bar.track([log for each in found for log in each.logs], description="Importing"):
        yield from log.read()


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 1
