import getpass
import sys
from argparse import RawDescriptionHelpFormatter
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from ctxgc.engine.plain_text import shorten
from ctxgc.errors import Refused
from ctxgc.management import base
from ctxgc.management.report import printable
from ctxgc.models import Project, Purge
from ctxgc.purge import preview, requests, retention, vacuum
from ctxgc.purge.retention import expired_sessions
from ctxgc.purge.work import run_purge
from ctxgc.sessions.actor import COMMAND_LINE
from ctxgc.sessions.lookups import get_session

MAX_SESSIONS_LISTED = 50

_EXAMPLES = """examples:
  ctxgc purge --string               asks for a string, and purges it everywhere
  ctxgc purge SESSION --string-file key.txt
  ctxgc purge SESSION --parts 12 13
  ctxgc purge SESSION                the whole session"""


class Command(base.Command):
    help = "Destroy a leaked string, parts or a session, for good"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.epilog, parser.formatter_class = _EXAMPLES, RawDescriptionHelpFormatter
        parser.add_argument("session", metavar="SESSION", nargs="?", help="the session's id")
        mode = parser.add_mutually_exclusive_group().add_argument
        mode("--string", action="store_true", help="ask for a string, or read standard input")
        mode("--string-file", type=Path, metavar="PATH", help="read the string from a file")
        for name in ("--parts", "--messages"):
            mode(name, nargs="+", action="extend", type=int, metavar="ID", help="counted from 1")
        mode("--with-children", action="store_true", help="its branches and sub-agents too")
        mode("--expired", action="store_true", help="the sessions whose retention has run out")
        mode("--list", action="store_true", help="show the audit entries")
        mode("--resume", type=int, metavar="PURGE", help="finish one that stopped or failed")
        mode("--lift", type=int, metavar="PURGE", help="let what it purged be stored again")
        mode("--compact", action="store_true", help="rewrite the database; others have to wait")
        parser.add_argument("--note", default="", metavar="TEXT", help="why, for the audit entry")
        parser.add_argument("--dry-run", action="store_true", help="only show what would go")
        parser.add_argument("--yes", action="store_true", help="don't ask first")

    def handle(self, *, session: str | None, note: str, **options: Any) -> None:
        self.dry_run, self.yes = options["dry_run"], options["yes"]
        standalone = [o for o in ("expired", "list", "compact") if options[o]]
        standalone += [o for o in ("resume", "lift") if options[o] is not None]
        if standalone and (session is not None or (self.dry_run and standalone != ["expired"])):
            raise Refused(f"--{standalone[0]} goes with no {'SESSION' if session else '--dry-run'}")
        if standalone:
            getattr(self, f"do_{standalone[0]}")(options[standalone[0]])
        elif options["string"] or options["string_file"]:
            self.purge_string(session, options["string_file"], note)
        elif session is None:
            raise Refused("give a SESSION, or --string (see `ctxgc purge --help`)")
        elif options["parts"] or options["messages"]:
            self.purge_parts(session, options["messages"] or [], options["parts"] or [], note)
        else:
            self.purge_session(session, options["with_children"], note)

    def purge_string(self, id: str | None, path: Path | None, note: str) -> None:
        if id is not None and not (id.isalnum() and len(id) == 12):
            raise Refused("SESSION is not an id; the string is never given on the command line")
        string = preview.validate_purge_string(base.read_text(path) if path else _ask_for_string())
        if self.confirm(lambda: preview.preview_string(string, id)):
            self.finish(requests.purge_string(string, id, COMMAND_LINE, note), string)

    def purge_parts(self, id: str, messages: list[int], parts: list[int], note: str) -> None:
        session = get_session(id)
        chosen = preview.parts_to_purge(session, messages, parts)
        if self.confirm(lambda: preview.preview_parts(session, chosen)):
            self.finish(requests.purge_parts(id, COMMAND_LINE, part_ids=chosen, note=note))

    def purge_session(self, id: str, with_children: bool, note: str) -> None:
        found = preview.preview_sessions([id])
        if len(found.sessions) > 1 and not (with_children or self.dry_run):
            self.show(found)
            raise Refused("its branches and sub-agents hold copies; add --with-children")
        if self.confirm(lambda: found):
            self.finish(
                requests.purge_sessions([id], COMMAND_LINE, with_children=with_children, note=note)
            )

    def do_expired(self, _: bool) -> None:
        if not (projects := [each for each in Project.objects.all() if each.days_kept]):
            raise Refused("CTXGC_RETENTION_DAYS is not set, so nothing expires")
        if not (ids := [id for project in projects for id in expired_sessions(project)]):
            self.stdout.write("No session has expired.")
        elif self.confirm(lambda: preview.preview_sessions(ids)):
            for purge in retention.expire_sessions():
                self.finish(purge)

    def do_list(self, _: bool) -> None:
        for purge in Purge.objects.order_by("id"):
            status = "lifted" if purge.lifted and not purge.active else purge.status
            description = f"{purge.scope}: {purge.place_count:,} places"
            row = (purge.id, f"{purge.created:%Y-%m-%d %H:%M}", status, purge.actor, description)
            cells = (printable(str(cell)) for cell in (*row, shorten(purge.note, 200)))
            self.stdout.write("\t".join(cells).rstrip())

    def do_resume(self, id: int) -> None:
        self.finish(requests.retry_purge(id))

    def do_lift(self, id: int) -> None:
        self.stdout.write(f"{requests.lift_bans(id, COMMAND_LINE)} no longer keeps anything out.")

    def do_compact(self, _: bool) -> None:
        vacuum.compact_database()
        self.stdout.write("The database has been rewritten.")

    def confirm(self, find: Callable[[], preview.PurgePreview]) -> bool:
        if self.yes and not self.dry_run:
            return True
        if not (self.dry_run or sys.stdin.isatty()):
            raise Refused("there is no terminal to confirm on; try --dry-run, and then --yes")
        self.show(find())
        if self.dry_run:
            return False
        self.stderr.write("This can't be undone. Type “purge” to go on: ", str, ending="")
        self.stderr.flush()
        if sys.stdin.readline().strip().lower() != "purge":
            raise Refused("nothing was purged")
        return True

    def show(self, found: preview.PurgePreview) -> None:
        for reach in found.sessions[:MAX_SESSIONS_LISTED]:
            pins = f" ({reach.pins:,} pinned)" if reach.pins else ""
            title = shorten(reach.title, 60) or "Untitled"
            self.stdout.write(f"{reach.id}  {title!r}: {_format_counts(reach.places)}{pins}")
            for part, excerpt in reach.excerpts:
                self.stdout.write(f"  part {part}: {excerpt!r}")
        if more := found.sessions[MAX_SESSIONS_LISTED:]:
            self.stdout.write(f"and {len(more):,} more sessions")
        self.stdout.write(f"In all: {_format_counts(found.places)}.")

    def finish(self, purge: Purge, string: str = "") -> None:
        self.tell(f"{purge}: {purge.scope}. If it is stopped: ctxgc purge --resume {purge.id}")
        if run_purge(purge, string=string).status == Purge.Status.FAILED:
            raise Refused(f"purge {purge.id} failed: {purge.error}")
        state = "waits for the database to be rewritten" if purge.active else "is done"
        self.stdout.write(f"Sessions changed: {purge.session_count:,}.")
        self.stdout.write(f"{purge} {state}: {_format_counts(purge.places)}.")
        if purge.remains:
            self.tell(purge.remains)


def _ask_for_string() -> str:
    try:
        return getpass.getpass("String to purge: ") if sys.stdin.isatty() else sys.stdin.read()
    except EOFError:
        return ""
    except UnicodeDecodeError:
        raise Refused("standard input is not UTF-8 text") from None


def _format_counts(places: Mapping[str, int]) -> str:
    counts = sorted((+Counter(places)).items())
    return ", ".join(f"{noun} {count:,}" for noun, count in counts) or "nothing"
