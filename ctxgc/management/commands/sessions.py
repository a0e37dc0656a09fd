from typing import Any

from django.core.management.base import CommandParser

from ctxgc.management import base
from ctxgc.management.report import printable
from ctxgc.models import Session
from ctxgc.ops.overview import SessionFilter, matching_sessions

MAX_LISTED = 100


class Command(base.Command):
    help = "List the sessions with their ids, last updated first"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "words", nargs="*", metavar="WORDS", help="words of a title, a model, an id or a key"
        )

    def handle(self, *, words: list[str], **_: Any) -> None:
        matching = matching_sessions(Session.objects.all(), SessionFilter(q=" ".join(words)))
        sessions = list(matching[: MAX_LISTED + 1])
        for session in sessions[:MAX_LISTED]:
            self.stdout.write(
                f"{session.id}  {session.updated:%Y-%m-%d %H:%M}"
                f"  {session.message_count:>6,} messages  {printable(session.title)}"
            )
        if len(sessions) > MAX_LISTED:
            self.tell(f"These are the newest {MAX_LISTED}. Add words to find others.")
        elif not sessions:
            self.tell("Nothing matches." if words else "No sessions yet: see `ctxgc import`.")
