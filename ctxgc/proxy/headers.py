"""What the proxy reads from a request's headers, and which it passes on."""

from collections.abc import Iterable
from dataclasses import dataclass

from starlette.datastructures import Headers

from ctxgc.accounts.access import TOKEN_PREFIX
from ctxgc.engine.limits import validate_budget
from ctxgc.engine.plain_text import shorten
from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput, Refused, Unauthenticated
from ctxgc.formats.dialects.interface import HeaderPairs, Provider
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.launch.tickets import find_ticket
from ctxgc.models import Project
from ctxgc.sessions.resending.identity import CLIENT_PREFIX, stored_key

_HOP_BY_HOP = {
    *(b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"),
    *(b"proxy-authenticate", b"proxy-authorization", b"content-length", b"content-encoding"),
}
_NOT_UP = _HOP_BY_HOP | {b"host", b"accept-encoding", b"cookie", b"expect"}
_NOT_DOWN = _HOP_BY_HOP | {b"set-cookie", b"date", b"alt-svc", b"strict-transport-security"}
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")


@dataclass(frozen=True, slots=True)
class Options:
    key: str
    budget: int | None
    policy: str | None
    observe: bool | None
    parent_key: str  # of the conversation that a sub-agent belongs to
    side_call: bool
    turns_have_tools: bool  # so a first request without any is a side call


def token_in(headers: Headers) -> str:
    """From its own header or, for a client that can't add one, from where the API key goes."""
    keys = (_key(headers.get(name, "")) for name in _KEY_HEADERS)
    return headers.get("x-ctxgc-token") or next(
        (key for key in keys if key.startswith(TOKEN_PREFIX)), ""
    )


def upstream_for(headers: Headers, provider: Provider, project: Project) -> str:
    """The base URL: that of the agent's `ctxgc run`, or else the project's, which may be unset."""
    if ticket := find_ticket(token_in(headers)):
        return ticket.upstreams.get(provider.name, "").rstrip("/")
    return project.upstream(provider)


def read_options(headers: Headers) -> Options:
    budget, mode = (
        headers.get("x-ctxgc-budget", "").strip(),
        headers.get("x-ctxgc-mode", "").strip(),
    )
    if budget and not (budget.isascii() and budget.isdecimal() and len(budget) < 12):
        raise BadInput(f"{shorten(budget, 20)!r} is not a whole number of tokens", "X-Ctxgc-Budget")
    if mode not in ("", "observe", "collect"):
        raise BadInput('must be "observe" or "collect"', "X-Ctxgc-Mode")
    if ticket := find_ticket(token_in(headers)):  # what the person typed overrules the agent
        budget, mode = str(ticket.budget or budget), "observe" if ticket.observe else mode
    key, parent_key = _keys(headers)
    return Options(
        key=key,
        budget=validate_budget(int(budget)) if budget else None,
        policy=headers.get("x-ctxgc-policy", "").strip() or None,
        observe=mode == "observe" if mode else None,
        parent_key=parent_key,
        side_call=headers.get("x-claude-code-request-class", "").strip() == "auxiliary",
        turns_have_tools="x-opencode-session-id" in headers,
    )


def _keys(headers: Headers) -> tuple[str, str]:
    """The session's key and, for a sub-agent, its parent's. A client's own ids serve as keys."""

    def text(name: str) -> str:
        return headers.get(name, "").encode("latin-1").decode(errors="replace").strip()

    conversation = text("x-claude-code-session-id") or text("session-id") or text("thread-id")
    agent = text("x-claude-code-agent-id") or text("thread-id")
    if own := text("x-opencode-session-id"):
        conversation, agent = text("x-opencode-parent-session-id") or own, own
    key = text("x-ctxgc-session") or (conversation and CLIENT_PREFIX + conversation)
    if key and agent and agent != conversation:
        return stored_key(f"{key}/{agent}"), stored_key(key)
    return stored_key(key), ""


def has_own_key(headers: Headers) -> bool:
    keys = (_key(headers.get(name, "")) for name in _KEY_HEADERS)
    return any(key and not key.startswith(TOKEN_PREFIX) for key in keys)


def for_upstream(headers: Headers, dialect: Dialect, project: Project) -> HeaderPairs:
    """Never with a ctxgc token. A request that then has no key gets its upstream's, if any."""
    ours = {
        name.encode()
        for name in _KEY_HEADERS
        if _key(headers.get(name, "")).startswith(TOKEN_PREFIX)
    }
    pairs = [
        (k, v) for k, v in _without(headers.raw, _NOT_UP | ours) if not k.startswith(b"x-ctxgc-")
    ]
    keyed = any(name.decode() in _KEY_HEADERS for name, _ in pairs)
    provider = DIALECTS[dialect].PROVIDER
    try:
        key = "" if keyed else project.key_for(provider, upstream_for(headers, provider, project))
    except Refused as refusal:
        raise Unauthenticated(f"the request has no key for the provider, and {refusal}") from None
    if key:
        name, value = provider.key_header(key)
        pairs.append((name.encode(), value.encode()))
    # A compressed stream is often held back until a whole block of it is ready.
    return [*pairs, (b"accept-encoding", b"identity")]


def for_client(headers: Iterable[tuple[bytes, bytes]]) -> HeaderPairs:
    return _without(headers, _NOT_DOWN)


def _without(pairs: Iterable[tuple[bytes, bytes]], names: set[bytes]) -> HeaderPairs:
    return [(name.lower(), value) for name, value in pairs if name.lower() not in names]


def _key(value: str) -> str:
    return value.split()[-1] if value.strip() else ""
