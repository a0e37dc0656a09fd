from typing import Any

from django.core.management.base import CommandParser

from ctxgc.engine.values import Dialect
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.management import base
from ctxgc.sessions.payload import next_payload

UNBOUND_THINKING_WARNING = (
    "The payload holds signed reasoning whose prefix has changed: send it with"
    ' thinking.block_binding.prefix_mismatch_behavior set to "drop_block", or without its thinking.'
)


class Command(base.Command):
    help = "Print the payload that the model gets next"

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_session_argument(parser)
        base.add_format_option(parser)

    def handle(self, *, session: str, format: str, **_: Any) -> None:
        context = next_payload(session)
        self.print_json(context.render(Dialect(format)))
        if context.payload.unbound and DIALECTS[Dialect(format)].BINDS_REASONING:
            self.tell(UNBOUND_THINKING_WARNING)
        self.print_warnings(session)
