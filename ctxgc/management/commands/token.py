from typing import Any

from django.core.management.base import CommandParser

from ctxgc.accounts import tokens
from ctxgc.accounts.tokens import get_token_by_name
from ctxgc.accounts.users import get_or_create_admin
from ctxgc.management import base
from ctxgc.models import Token
from ctxgc.sessions.lookups import get_session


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
        subparsers["create"].add_argument(
            "--role", choices=Token.Role.values, default="agent", help="default: agent"
        )
        subparsers["create"].add_argument(
            "--observe", action="store_true", help="the proxy only observes its requests"
        )
        subparsers["mode"].add_argument("mode", choices=["observe", "collect"])
        base.add_session_argument(subparsers["give"])

    def handle(self, *, verb: str, name: str = "", **options: Any) -> None:
        if verb == "list":
            for token in Token.objects.filter(revoked=None).order_by("name"):
                time = token.last_used
                used = f"last used {time:%Y-%m-%d %H:%M}" if time else "never used"
                mode = "  observes" if token.observe else ""
                self.stdout.write(f"{token.name}  {token.role}  …{token.ending}  {used}{mode}")
        elif verb == "create":
            role = Token.Role(options["role"])
            _, secret = tokens.create_token(
                get_or_create_admin(), name, role, observe=options["observe"]
            )
            self.stdout.write(secret)
        elif verb == "rotate":
            self.stdout.write(tokens.rotate(get_token_by_name(name)))
        elif verb == "revoke":
            tokens.revoke(get_token_by_name(name))
        elif verb == "mode":
            tokens.set_observe(get_token_by_name(name), options["mode"] == "observe")
        else:
            tokens.grant_session(get_token_by_name(name), get_session(options["session"]))
