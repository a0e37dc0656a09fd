"""Create, look up, rotate, revoke and authenticate API tokens."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from django.db import IntegrityError, OperationalError, connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Lower
from django.utils import timezone

from ctxgc.accounts.access import TOKEN_PREFIX, authorize, find_token, hash_secret
from ctxgc.engine.plain_text import shorten
from ctxgc.errors import BadInput, NotFound
from ctxgc.models import Session, Token, User
from ctxgc.models.project import DEFAULT_PROJECT

# Updating `last_used` on every request would turn every read into a write.
LAST_USED_INTERVAL = timedelta(minutes=1)


def create_token(
    user: User,
    name: str,
    role: Token.Role,
    *,
    observe: bool = False,
    project: str = DEFAULT_PROJECT,
) -> tuple[Token, str]:
    """Return the token and its secret. Only a hash of the secret is stored."""
    name = name.strip()
    if not 0 < len(name) <= 100 or not name.isprintable():
        raise BadInput("give 1 to 100 printable characters", "name")
    token = Token(user=user, name=name, role=role, observe=observe or None, project_id=project)
    try:
        with transaction.atomic():
            return token, rotate(token)
    except IntegrityError:
        raise BadInput(
            f"a token is already named {name!r}; rotate or revoke that one", "name"
        ) from None


def rotate(token: Token) -> str:
    """Replace the secret and return the new one. The token keeps its sessions and their pins."""
    secret = TOKEN_PREFIX + secrets.token_hex(24)
    token.digest, token.ending = hash_secret(secret), secret[-4:]
    # What the old secret did says nothing of whether the new one works.
    token.rotated = timezone.now() if token.pk else None
    token.last_used, token.refused_status, token.refusal = None, 0, ""
    fields = ["digest", "ending", "rotated", "last_used", "refused_status", "refusal"]
    token.save(update_fields=fields if token.pk else None)
    return secret


def revoke(token: Token) -> None:
    Token.objects.filter(id=token.id, revoked=None).update(revoked=timezone.now())


def set_observe(token: Token, observe: bool | None) -> None:
    """With None, the token follows its project."""
    Token.objects.filter(id=token.id).update(observe=observe)


def grant_session(token: Token, session: Session) -> None:
    if token.project_id != session.project_id:
        raise BadInput(f"the token {token.name} is in another project than this session")
    token.given.add(session)


def revoke_session(token: Token, session: Session) -> None:
    token.given.remove(session)


def authenticate(secret: str) -> Token:
    return note_use(find_token(secret))


def note_use(token: Token, time: datetime | None = None) -> Token:
    stale = token.last_used is None or timezone.now() - token.last_used > LAST_USED_INTERVAL
    if stale or token.refused_status:
        # If a writer is in the way, the next request will note it.
        with suppress(OperationalError), _unless_locked(token) as row:
            row.update(last_used=time or timezone.now(), refused_status=0, refusal="")
    return token


def note_failure(token: Token, status: int, cause: str) -> None:
    """For the Connect page, which must not take a refused request for a working agent."""
    if (token.refused_status, token.refusal) != (status, cause := shorten(cause, 250)):
        with suppress(OperationalError):  # reads must still work when the disk is full
            _row(token).update(last_used=timezone.now(), refused_status=status, refusal=cause)


def _row(token: Token) -> QuerySet[Token]:
    return Token.objects.filter(id=token.id, digest=token.digest)


@contextmanager
def _unless_locked(token: Token) -> Iterator[QuerySet[Token]]:
    """The token's row, for an update that fails or does nothing where it would have to wait."""
    if connection.vendor != "sqlite":
        with transaction.atomic():
            free = _row(token).select_for_update(no_key=True, skip_locked=True)
            yield Token.objects.filter(id__in=list(free.values_list("id", flat=True)))
        return
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute("PRAGMA busy_timeout=0")
        try:
            yield _row(token)
        finally:
            connection.connection.execute(f"PRAGMA busy_timeout={usual}")


def active_tokens() -> QuerySet[Token]:
    return Token.objects.filter(revoked=None).select_related("project").order_by(Lower("name"))


def get_active_token(user: User, id: int) -> Token:
    """One that this user manages."""
    if (token := authorize(user, Token, id, write=True)).revoked:
        raise NotFound("that token has been revoked")
    return token


def agent_tokens_for(session: Session) -> tuple[list[Token], list[Token]]:
    """The agents' tokens that were given the session, and those that it could be given to."""
    agents = active_tokens().filter(role=Token.Role.AGENT, project=session.project_id)
    agents = agents.exclude(sessions=session)
    return list(agents.filter(given=session)), list(agents.exclude(given=session))


def get_token_by_name(name: str, project: str | None = None) -> Token:
    """The project has to be given only if several have a token of this name."""
    named = active_tokens().filter(name=name) if name.isprintable() else ()
    if not (found := [token for token in named if project in (None, token.project_id)]):
        raise NotFound(f"no token is named {shorten(name, 100)!r}")
    if len(found) > 1:
        projects = " and ".join(sorted(token.project_id for token in found))
        raise BadInput(f"the projects {projects} each have a token named {name!r}; add --project")
    return found[0]
