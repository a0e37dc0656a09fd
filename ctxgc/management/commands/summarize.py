import sys
from typing import Any

from django.core.management.base import CommandParser

from ctxgc.errors import Refused
from ctxgc.management import base
from ctxgc.management.report import printable
from ctxgc.models import Job
from ctxgc.sessions.actor import COMMAND_LINE
from ctxgc.sessions.lookups import get_session
from ctxgc.summaries.jobs import request_summary
from ctxgc.summaries.work import run_and_wait
from ctxgc.summaries.working_dir import write_files


class Command(base.Command):
    help = "Summarize all but a session's roots now, and wait"

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_session_argument(parser)
        parser.add_argument("--rebuild", action="store_true", help="start again from the originals")

    def handle(self, *, session: str, rebuild: bool, **_: Any) -> None:
        before = get_session(session)
        job = request_summary(session, COMMAND_LINE, rebuild=rebuild)
        job = run_and_wait(
            job, lambda progress: self.tell(printable(progress)) if sys.stderr.isatty() else None
        )
        if job.status != Job.Status.DONE:
            cause = printable(job.error) if job.status == Job.Status.FAILED else "it was cancelled"
            raise Refused(f"the summary failed, and no history was lost: {cause}")
        write_files(session)
        after = get_session(session)
        unchanged = (
            after.summary == before.summary and after.payload_tokens == before.payload_tokens
        )
        if not after.summary or unchanged:
            self.stdout.write("Nothing new to summarize.")
            return
        self.stdout.write(
            f"Summary version {after.summary.number} ({printable(after.summary.author)}):"
            f" payload {before.payload_tokens:,} → {after.payload_tokens:,} tokens."
        )
        self.print_warnings(session, after.last_run)
