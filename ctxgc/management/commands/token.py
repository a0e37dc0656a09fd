from typing import Any

from django.core.management.base import CommandParser

from ctxgc.accounts import tokens
from ctxgc.accounts.tokens import get_token_by_name
from ctxgc.accounts.users import get_or_create_admin
from ctxgc.management import base
from ctxgc.models import Token
from ctxgc.models.project import DEFAULT_PROJECT
from ctxgc.sessions.lookups import get_project, get_session


class Command(base.Command):
    help = "Create, list, rotate and revoke the tokens that programs use"

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verbs.add_parser("list", help="list those in force")
        subparsers = {
            verb: verbs.add_parser(verb, help=help)
            for verb, help in {
                "create": "print a new token",
                "rotate": "print a new secret for a token, which keeps its sessions",
                "revoke": "stop a token from working",
                "mode": "have the proxy observe or collect a token's requests",
                "give": "let an agent's token work on a session",
            }.items()
        }
        for each in subparsers.values():
            each.add_argument("name", metavar="NAME")
            each.add_argument("--project", metavar="NAME", help="the token's project")
        subparsers["create"].add_argument(
            "--role", choices=Token.Role.values, default="agent", help="default: agent"
        )
        subparsers["create"].add_argument(
            "--observe", action="store_true", help="the proxy only observes its requests"
        )
        subparsers["mode"].add_argument("mode", choices=["observe", "collect", "default"])
        base.add_session_argument(subparsers["give"])

    def handle(self, *, verb: str, name: str = "", **options: Any) -> None:
        project = None if options.get("project") is None else get_project(options["project"]).name
        if verb == "list":
            for token in tokens.active_tokens().order_by("name", "project"):
                self.stdout.write(_describe(token))
        elif verb == "create":
            _, secret = tokens.create_token(
                get_or_create_admin(),
                name,
                Token.Role(options["role"]),
                observe=options["observe"],
                project=project or DEFAULT_PROJECT,
            )
            self.stdout.write(secret)
        elif verb == "rotate":
            self.stdout.write(tokens.rotate(get_token_by_name(name, project)))
        elif verb == "revoke":
            tokens.revoke(get_token_by_name(name, project))
        elif verb == "mode":
            observe = None if options["mode"] == "default" else options["mode"] == "observe"
            tokens.set_observe(get_token_by_name(name, project), observe)
        else:
            tokens.grant_session(get_token_by_name(name, project), get_session(options["session"]))


def _describe(token: Token) -> str:
    used = f"last used {token.last_used:%Y-%m-%d %H:%M}" if token.last_used else "never used"
    mode = "  observes" if token.observes else ""
    project = "" if token.project_id == DEFAULT_PROJECT else f"  project {token.project_id}"
    return f"{token.name}  {token.role}  …{token.ending}  {used}{mode}{project}"
