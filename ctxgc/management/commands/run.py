import argparse
import shutil
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from django.db import DatabaseError, connection
from django.utils import timezone

from ctxgc.engine.pressure import Health
from ctxgc.errors import Refused
from ctxgc.launch import tickets
from ctxgc.launch.agents import Agent
from ctxgc.launch.claude_code import ClaudeCode
from ctxgc.launch.codex import Codex
from ctxgc.launch.process import exit_as, run_agent
from ctxgc.launch.servers import find_or_start_server
from ctxgc.management import base
from ctxgc.management.cli import INHERITED_ENVIRONMENT
from ctxgc.models import Token
from ctxgc.server.address import console_url
from ctxgc.sessions.payload import next_payload

AGENTS: dict[str, type[Agent]] = {"claude": ClaudeCode, "codex": Codex}


class Command(base.Command):
    help = "Run an agent through the proxy: ctxgc run -- claude"

    def add_arguments(self, parser: CommandParser) -> None:
        base.add_budget_option(parser, "the most tokens that a payload may have")
        parser.add_argument(
            "--observe", action="store_true", help="change nothing, and show what would be saved"
        )
        parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND")

    def handle(self, *, command: list[str], budget: int | None, observe: bool, **_: Any) -> None:
        command = command[1:] if command[:1] == ["--"] else command
        if not command:
            raise Refused("name the agent's command, as in `ctxgc run -- claude`")
        if not shutil.which(command[0]):
            self.tell(f"ctxgc: {command[0]}: command not found")
            exit_as(127)
        agent = AGENTS.get(Path(command[0]).name, Agent)(command, INHERITED_ENVIRONMENT)
        upstreams, token = agent.upstreams(), tickets.get_or_create_run_token()
        server, started = find_or_start_server(), timezone.now()
        self.tell(f"ctxgc: the console is at {console_url(server.url)}")
        if server.background:
            self.tell("ctxgc: it stays up after the agent ends; `ctxgc stop` stops it")
        connection.close()
        with ExitStack() as stack:
            ticket = tickets.Ticket(token.digest, upstreams, budget, observe)
            agent.redirect(server.url, stack.enter_context(tickets.issued(ticket)), stack)
            status = run_agent(agent.command, agent.environment)
        with suppress(DatabaseError, Refused, OSError):  # the status is the agent's, regardless
            self.report(token, started, budget)
        exit_as(status)

    def report(self, token: Token, started: datetime, budget: int | None) -> None:
        """Say what went wrong unseen. Agents that run at the same time share the token."""
        exchanges = token.exchanges.filter(time__gte=started)
        if not exchanges.exists():
            self.tell("ctxgc: no conversation came through the proxy")
        cramped = token.sessions.filter(
            id__in=exchanges.values("session"), health=Health.CANNOT_FIT, budget=budget
        )
        if session := cramped.order_by("-updated").first():
            self.tell(f"ctxgc: {next_payload(session.id).advice}")
