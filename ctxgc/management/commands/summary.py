from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from ctxgc.errors import Refused
from ctxgc.management import base
from ctxgc.management.report import describe_run, printable
from ctxgc.models import Session
from ctxgc.sessions.actor import COMMAND_LINE
from ctxgc.sessions.lookups import get_session
from ctxgc.summaries import editing, jobs
from ctxgc.summaries.queries import active_job
from ctxgc.summaries.working_dir import write_files


class Command(base.Command):
    help = "Print a session's summary, or edit, revert or reset it"

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_session_argument(parser)
        one = parser.add_mutually_exclusive_group()
        one.add_argument("--versions", action="store_true", help="list the versions, and any job")
        one.add_argument(
            "--set", type=Path, metavar="FILE", help="override it with this file's text"
        )
        one.add_argument("--revert", type=int, metavar="VERSION")
        one.add_argument("--reset", action="store_true", help="clear it; the history stays")
        one.add_argument("--cancel", action="store_true", help="stop the job that is making one")

    def handle(self, *, session: str, **options: Any) -> None:
        if options["set"]:
            run = editing.override(session, base.read_text(options["set"]), COMMAND_LINE)
        elif options["revert"] is not None:
            run = editing.revert(session, options["revert"], COMMAND_LINE)
        elif options["reset"]:
            run = editing.reset(session, COMMAND_LINE)
        elif options["cancel"]:
            jobs.cancel(session, COMMAND_LINE)
            self.stdout.write("Cancelled.")
            return
        else:
            (self.list if options["versions"] else self.show)(get_session(session))
            return
        write_files(session)
        self.stdout.write(describe_run(run) if run else "Nothing changed.")

    def show(self, session: Session) -> None:
        if session.summary is None:
            raise Refused("the session has no summary; `ctxgc summarize` makes one")
        self.stdout.write(session.summary.text)

    def list(self, session: Session) -> None:
        shown = session.last_run.summary_id if session.last_run else None
        for version in session.summaries.defer("text", "prompt").order_by("number"):
            marks = {
                "newest": version.id == session.summary_id,
                "in the payload": version.id == shown,
                "stale": version.stale,
            }
            facts = [f"{version.tokens:,} tokens", printable(version.author)]
            facts += [mark for mark, applies in marks.items() if applies]
            self.stdout.write(
                f"{version.number:>4}  {version.created:%Y-%m-%d %H:%M}  {', '.join(facts)}"
            )
        if job := active_job(session):
            facts = [f"A job is {job.status}", job.progress, job.error]
            self.stdout.write(printable(", ".join(filter(None, facts))))
