"""Look up API tokens."""

from django.db.models import QuerySet
from django.db.models.functions import Lower

from ctxgc.engine.prose import shorten
from ctxgc.errors import NotFound
from ctxgc.models import Session, Token


def active_tokens() -> QuerySet[Token]:
    return Token.objects.filter(revoked=None).order_by(Lower("name"))


def get_active_token(id: int) -> Token:
    if token := active_tokens().filter(id=id).first():
        return token
    raise NotFound("there is no such token, or it has been revoked")


def agent_tokens_for(session: Session) -> tuple[list[Token], list[Token]]:
    """The agents' tokens that were given the session, and those that it could be given to."""
    agents = active_tokens().filter(role=Token.Role.AGENT).exclude(sessions=session)
    return list(agents.filter(given=session)), list(agents.exclude(given=session))


def get_token_by_name(name: str) -> Token:
    if name.isprintable() and (token := Token.objects.filter(name=name, revoked=None).first()):
        return token
    raise NotFound(f"no token is named {shorten(name, 100)!r}")
