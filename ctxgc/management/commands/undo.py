from typing import Any

from django.core.management.base import CommandParser

from ctxgc.management import base
from ctxgc.management.report import describe_run
from ctxgc.sessions.actor import COMMAND_LINE
from ctxgc.sessions.undo import undo


class Command(base.Command):
    help = "Undo a session's newest run; again for the one before"

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_session_argument(parser)

    def handle(self, *, session: str, **_: Any) -> None:
        run = undo(session, COMMAND_LINE)
        self.stdout.write(f"Undid run {run.undoes and run.undoes.number}. {describe_run(run)}")
        self.print_warnings(session)
