"""A ticket stands for the user's one agent token, at the proxy alone, while one agent runs.

It holds that agent's upstreams. It is a file in the data folder, so no request can write one.
"""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass

from starlette.types import ASGIApp, Receive, Scope, Send

from ctxgc.accounts.access import TOKEN_PREFIX, find_token, find_token_by_digest, hash_secret
from ctxgc.accounts.tokens import create_token, get_token_by_name
from ctxgc.accounts.users import get_or_create_admin
from ctxgc.errors import BadInput, Refused, Unauthenticated
from ctxgc.launch import live_files
from ctxgc.models import Token
from ctxgc.models.project import DEFAULT_PROJECT

TOKEN_NAME = "ctxgc-run"
TICKET_PREFIX = TOKEN_PREFIX + "run_"
_IN_PATH = re.compile(rf"/proxy/({TICKET_PREFIX}[0-9a-f]+)")
# Vercel's AI SDK takes the base URL to end in /v1, and Anthropic's own SDKs do not.
_WITHOUT_VERSION = re.compile(r"(?<=^/proxy/anthropic)(?=/messages)")


@dataclass(frozen=True, slots=True)
class Ticket:
    token_digest: str  # so that rotating the token ends its tickets
    upstreams: dict[str, str]  # base URLs, by the provider's name
    budget: int | None = None
    observe: bool = False


def get_or_create_run_token() -> Token:
    """The owner of every launched agent's sessions. Its own secret is kept nowhere."""
    with suppress(BadInput):  # it exists
        create_token(get_or_create_admin(), TOKEN_NAME, Token.Role.AGENT)
    token = get_token_by_name(TOKEN_NAME, DEFAULT_PROJECT)
    if token.role != Token.Role.AGENT:
        raise Refused(f"the token {TOKEN_NAME} is not an agent's; revoke it, and run this again")
    return token


@contextmanager
def issued(ticket: Ticket) -> Iterator[str]:
    """Gives the ticket's secret, which works until the block or this process ends."""
    secret = TICKET_PREFIX + secrets.token_hex(24)
    with live_files.publish(f"ticket-{hash_secret(secret)}", asdict(ticket)):
        yield secret


def count_tickets() -> int:
    return len(live_files.read_all("ticket-"))


def find_ticket(secret: str) -> Ticket | None:
    """None for a token's own secret. A ticket that has ended is refused."""
    if not secret.startswith(TICKET_PREFIX):
        return None
    if values := live_files.read(f"ticket-{hash_secret(secret)}"):
        return Ticket(**values)
    raise Unauthenticated("the `ctxgc run` that gave out this address has ended")


def find_proxy_token(secret: str) -> Token:
    ticket = find_ticket(secret)
    return find_token_by_digest(ticket.token_digest) if ticket else find_token(secret)


def with_ticket(proxy_path: str, secret: str) -> str:
    """Many clients take nothing but a base URL from the environment, so it has the ticket."""
    return proxy_path.replace("/proxy/", f"/proxy/{secret}/", 1)


def secret_in_url(url: str) -> str:
    return match[1] if (match := _IN_PATH.search(url)) else ""


class TicketMiddleware:
    """Moves a ticket from the path to the token's header, before anything logs the path."""

    def __init__(self, application: ASGIApp) -> None:
        self.application = application

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if match := _IN_PATH.match(scope.get("path", "")):
            path = _WITHOUT_VERSION.sub("/v1", "/proxy" + scope["path"][match.end() :])
            raw_path = scope["raw_path"].replace(f"/{match[1]}".encode(), b"", 1)
            headers = [pair for pair in scope["headers"] if pair[0] != b"x-ctxgc-token"]
            headers.append((b"x-ctxgc-token", match[1].encode()))
            raw_path = _WITHOUT_VERSION.sub("/v1", raw_path.decode("latin-1")).encode("latin-1")
            scope = {**scope, "path": path, "raw_path": raw_path, "headers": headers}
        await self.application(scope, receive, send)
