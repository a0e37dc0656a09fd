import asyncio
from typing import Any

from django.core.management.base import CommandParser

from ctxgc.management import base
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.resending.identity import newest_with_key


class Command(base.Command):
    help = "Serve a session's agent tools over MCP, on standard input and output"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "session", metavar="SESSION", help="the session's id, or its key in the proxy"
        )

    def handle(self, *, session: str, **_: Any) -> None:
        from ctxgc.agent.mcp import serve_stdio  # the MCP SDK is slow to import

        # Look the key up at each call: its session may not exist yet, or may branch later.
        asyncio.run(
            serve_stdio(lambda *_: (get_session(newest_with_key(session) or session).id, "mcp"))
        )
