"""What a token may see and do. The API, the proxy and MCP all ask here."""

import hashlib

from django.db.models import Q, QuerySet

from ctxgc.django_internals.prepared import PreparedQuery, QueryArgument
from ctxgc.errors import Forbidden, Unauthenticated
from ctxgc.models import Session, Token, User
from ctxgc.sessions.lookups import get_session, is_valid_id, session_not_found, session_query
from ctxgc.sessions.resending.identity import newest_with_key

TOKEN_PREFIX = "ctxgc_"


def hash_secret(secret: str) -> str:
    """Secrets are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def find_token(secret: str) -> Token:
    if not secret:
        raise Unauthenticated("no ctxgc token was given; `ctxgc token create` makes one")
    return find_token_by_digest(hash_secret(secret.strip()))


def find_token_by_digest(digest: str) -> Token:
    for token in _active_token_by_digest(digest):
        _check_creator(token)
        return token
    raise Unauthenticated("the ctxgc token is not known, or has been revoked")


@PreparedQuery
def _active_token_by_digest(digest: QueryArgument) -> QuerySet[Token]:
    return Token.objects.filter(digest=digest, revoked=None).select_related("user")


def _check_creator(token: Token) -> None:
    """Reject a token whose creator lost their rights. Agent tokens outlive their creator."""
    creator, is_operator = token.user, token.role == Token.Role.OPERATOR
    if token.role != Token.Role.AGENT and not creator.is_active:
        raise Unauthenticated("the user who made this ctxgc token is inactive; make a new one")
    if is_operator and not creator.can_operate:
        raise Unauthenticated("the user who made this ctxgc token is now a viewer; make a new one")


def check_may_write(token: Token) -> None:
    if token.role == Token.Role.VIEWER:
        raise Forbidden("a viewer's token can only read")


def check_may_purge(who: User | Token, *, everywhere: bool = False) -> None:
    """Operators may purge named sessions. Purging across all sessions needs an admin."""
    user = who.user if isinstance(who, Token) else who
    if not (who.role == Token.Role.OPERATOR if isinstance(who, Token) else who.can_operate):
        raise Forbidden("only an operator can purge")
    if everywhere and not user.is_staff:
        raise Forbidden("this takes an admin, or an operator's token that an admin made")


def visible_sessions(token: Token) -> QuerySet[Session]:
    if token.role != Token.Role.AGENT:
        return Session.objects.all()
    return Session.objects.filter(Q(token=token) | Q(id__in=token.given.values("id")))


def get_session_for_token(token: Token, id: str, *, write: bool = False) -> Session:
    check_access(token, id, write=write)
    return get_session(id)


def check_access(token: Token, id: str, *, write: bool = False) -> None:
    """Raise NotFound, not Forbidden, for a session that an agent's token may not see."""
    if write:
        check_may_write(token)
    for (token_id,) in _creating_token(id) if is_valid_id(id) else ():
        own = token.role != Token.Role.AGENT or token_id == token.id
        if own or token.given.filter(id=id).exists():
            return
    raise session_not_found(id)


@PreparedQuery
def _creating_token(id: QueryArgument) -> QuerySet[Session, tuple[int | None]]:
    return session_query(id).values_list("token")


def get_session_by_key_or_id(token: Token, name: str) -> Session:
    """Find a session by the key that this token sends to the proxy, or by id."""
    return get_session_for_token(token, newest_with_key(name, token) or name)
