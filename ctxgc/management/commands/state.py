from typing import Any

from django.core.management.base import CommandParser

from ctxgc.engine.values import State
from ctxgc.management import base
from ctxgc.management.report import describe_run
from ctxgc.sessions.actor import COMMAND_LINE
from ctxgc.sessions.state import pins_left, pins_notice, set_state


class Command(base.Command):
    help = "Pin, prune or release messages and parts"

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_session_argument(parser)
        parser.add_argument("state", type=str.upper, choices=[state.value for state in State])
        for name in ("messages", "parts"):
            parser.add_argument(
                f"--{name}",
                nargs="+",
                action="extend",
                type=int,
                default=[],
                metavar="ID",
                help="counted from 1",
            )
        parser.add_argument("--note", default="", metavar="TEXT", help="why, for the log")

    def handle(self, *, session: str, state: str, note: str, **options: Any) -> None:
        new, messages, parts = State(state), options["messages"], options["parts"]
        run = set_state(session, new, COMMAND_LINE, message_ids=messages, part_ids=parts, note=note)
        pins_kept = pins_notice(pins_left(session, new, messages, parts))
        unchanged = "Nothing changed." if pins_kept else f"Already {state}: nothing changed."
        done = f"Now {state}. {describe_run(run)}" if run else unchanged
        self.stdout.write(f"{done} {pins_kept}".strip())
        self.print_warnings(session, run)
