"""What a user or a token may see and do. The console, the API, the proxy and MCP all ask here."""

import hashlib
from typing import TypeVar

from django.db.models import Exists, OuterRef, Q, QuerySet

from ctxgc.django_internals.prepared import PlannedQuery, QueryArgument
from ctxgc.engine.plain_text import shorten
from ctxgc.engine.policy import DEFAULT_POLICY
from ctxgc.errors import Forbidden, NotFound, Unauthenticated
from ctxgc.models import (
    Experiment,
    Membership,
    Policy,
    Project,
    Purge,
    Session,
    Token,
    Upload,
    User,
)
from ctxgc.sessions.lookups import get_session, is_valid_id, session_not_found, session_query
from ctxgc.sessions.resending.identity import newest_with_key

TOKEN_PREFIX = "ctxgc_"

Caller = User | Token
Row = TypeVar("Row", Session, Token, Purge, Upload, Experiment, Project)


def hash_secret(secret: str) -> str:
    """Secrets are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def find_token(secret: str) -> Token:
    if not secret:
        raise Unauthenticated("no ctxgc token was given; `ctxgc token create` makes one")
    return find_token_by_digest(hash_secret(secret.strip()))


def find_token_by_digest(digest: str) -> Token:
    for token in _usable_token_by_digest(digest):
        return token
    raise Unauthenticated(_why_unusable(digest))


@PlannedQuery
def _usable_token_by_digest(digest: QueryArgument) -> QuerySet[Token]:
    """A token stops working when its creator loses its rights. An agent's outlives its creator."""
    member = Membership.objects.filter(user=OuterRef("user"), project=OuterRef("project"))
    has_rights = (
        Q(user__is_admin=True)
        | Q(Exists(member), role=Token.Role.VIEWER)
        | Q(Exists(member.filter(role=Membership.Role.OPERATOR)))
    )
    usable = Q(role=Token.Role.AGENT) | Q(has_rights, user__is_active=True)
    tokens = Token.objects.filter(usable, digest=digest, revoked=None)
    return tokens.select_related("project")


def _why_unusable(digest: str) -> str:
    if not (token := Token.objects.filter(digest=digest, revoked=None).first()):
        return "the ctxgc token is not known, or has been revoked"
    change = "is now a viewer" if token.project_id in token.user.roles else "no longer has access"
    change = change if token.user.is_active else "is inactive"
    return f"the user who made this ctxgc token {change}; make a new one"


def check_may_write(who: Caller) -> None:
    if isinstance(who, Token) and who.role == Token.Role.VIEWER:
        raise Forbidden("a viewer's token can only read")
    if isinstance(who, User) and not who.can_operate:
        raise _read_only()


def _read_only() -> Forbidden:
    return Forbidden("a viewer can read sessions but not change them")


def projects_of(who: Caller) -> list[str]:
    return [who.project_id] if isinstance(who, Token) else list(who.roles)


def sees_every_project(who: Caller) -> bool:
    if isinstance(who, User) and who.is_admin:
        return True
    return not Project.objects.exclude(name__in=projects_of(who)).exists()


def visible(who: Caller, model: type[Row]) -> QuerySet[Row]:
    """The rows in the caller's projects. Of sessions, an agent sees those it made or was given."""
    rows = model._default_manager.all()
    if isinstance(who, User) and who.is_admin:
        return rows
    if model is Purge and sees_every_project(who):
        return rows  # with those that belong to no one project
    if model is Session and isinstance(who, Token) and who.role == Token.Role.AGENT:
        rows = rows.filter(Q(token=who) | Q(id__in=who.given.values("id")))
    return rows.filter(**{"name__in" if model is Project else "project__in": projects_of(who)})


def session_scope(who: Caller) -> QuerySet[Session] | None:
    """The visible sessions, or None if that is all of them, for which queries have faster ways."""
    is_agent = isinstance(who, Token) and who.role == Token.Role.AGENT
    return visible(who, Session) if is_agent or not sees_every_project(who) else None


def authorize(who: Caller, model: type[Row], id: str | int, *, write: bool = False) -> Row:
    """Look a row up for this caller. One that they can't see is not found, as if there were none.

    Of a session, only the id and the project are loaded.
    """
    if write:
        check_may_write(who)
    rows = visible(who, model)
    if model is Session:
        rows = rows.only("project")  # type: ignore[misc]
    if not (str(id).isprintable() and (row := rows.filter(pk=id).first())):
        if model is Session:
            raise session_not_found(str(id))
        raise NotFound(f"there is no {model._meta.verbose_name} {shorten(str(id), 64)}")
    project = row.name if isinstance(row, Project) else row.project_id
    if write and isinstance(who, User) and not who.is_admin:
        operated = set(who.operated_projects)
        if not operated.issuperset([project] if project else who.roles):
            raise _read_only()
    return row


def check_may_purge(who: Caller, *, everywhere: bool = False) -> None:
    """Operators may purge named sessions. Purging across all sessions needs an admin."""
    user = who.user if isinstance(who, Token) else who
    if not (who.role == Token.Role.OPERATOR if isinstance(who, Token) else who.can_operate):
        raise Forbidden("only an operator can purge")
    if everywhere and not user.is_staff:
        raise Forbidden("this takes an admin, or an operator's token that an admin made")


def may_change_policy(user: User, policy: Policy) -> bool:
    """An admin may, and so may an operator of every project whose sessions or default use it."""
    if user.is_admin:
        return True
    uses = Q(policy=policy) | Q(name__in=policy.sessions.values("project"))
    if policy.name == DEFAULT_POLICY:
        uses |= Q(policy=None)
    operated = user.operated_projects
    return bool(operated) and not Project.objects.filter(uses).exclude(name__in=operated).exists()


def check_may_change_policy(user: User, policy: Policy) -> None:
    if not may_change_policy(user, policy):
        raise Forbidden(
            f"changing the policy {policy} takes an admin, or an operator of every project that"
            " uses it; you can change a copy of it"
        )


def get_session_for_token(token: Token, id: str, *, write: bool = False) -> Session:
    check_access(token, id, write=write)
    return get_session(id)


def check_access(token: Token, id: str, *, write: bool = False) -> None:
    """`authorize` for a token and a session, with a prepared query because every turn asks."""
    if write:
        check_may_write(token)
    for token_id, project in _token_and_project(id) if is_valid_id(id) else ():
        own = token.role != Token.Role.AGENT or token_id == token.id
        if project == token.project_id and (own or token.given.filter(id=id).exists()):
            return
    raise session_not_found(id)


@PlannedQuery
def _token_and_project(id: QueryArgument) -> QuerySet[Session, tuple[int | None, str]]:
    return session_query(id).values_list("token", "project")


def get_session_by_key_or_id(token: Token, name: str) -> Session:
    """Find a session by the key that this token sends to the proxy, or by id."""
    return get_session_for_token(token, newest_with_key(name, token) or name)
