"""The Connect page: API tokens, setup snippets, and whether an agent has connected yet."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from ctxgc.actions.access import tokens
from ctxgc.errors import BadInput, Forbidden, Refused
from ctxgc.models import Token
from ctxgc.queries.lookups import get_session
from ctxgc.queries.tokens import token_in_force, tokens_in_force
from ctxgc.queries.traffic import arrival_of
from ctxgc.web import snippets
from ctxgc.web.answers import answer, operating_user
from ctxgc.web.request import Request, cleaned, number
from ctxgc.web.wording import sentence

ROLES = [
    (Token.Role.AGENT.value, "Agent: its own sessions"),
    (Token.Role.OPERATOR.value, "Operator: every session"),
    (Token.Role.VIEWER.value, "Viewer: reads only"),
]


class _NewTokenForm(forms.Form):
    name = forms.CharField(max_length=100)
    role = forms.ChoiceField(choices=ROLES)
    observe = forms.BooleanField(required=False)


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def connect(request: Request) -> HttpResponse:
    """A new secret is shown only in the response to its POST, so that POST does not redirect."""
    token, secret, cause = None, "", ""
    if request.method == "POST":
        try:
            token, secret = _rotate(request) if "rotate" in request.POST else _create(request)
        except BadInput as error:
            cause = sentence(str(error))
    elif id := number(request.GET, "token"):
        operating_user(request)
        token = token_in_force(id)
    upstreams = snippets.upstreams()
    values = {
        "secret": secret,
        "cause": cause,
        "typed": request.POST if cause else {},
        "roles": ROLES,
        "arrival": token and arrival_of(token),
        "tokens": tokens_in_force(),
        "upstreams": upstreams,
        "first": next((each.name for each in upstreams if each.on), "client"),  # the tab to open
        "snippets": snippets.snippets(request.build_absolute_uri("/").rstrip("/"), secret),
        "placeholder": snippets.PLACEHOLDER,
    }
    return render(request, "connect/connect.html", values, status=400 if cause else 200)


@require_safe
def arrival(request: Request) -> HttpResponse:
    """Polled for a token's first request. 204 if unchanged, so screen readers don't repeat it."""
    operating_user(request)
    token = tokens_in_force().filter(id=number(request.GET, "token") or 0).first()
    found = token and arrival_of(token)
    if found and found.stamp == request.GET.get("seen"):
        return HttpResponse(status=204)
    return render(request, "connect/_arrival.html", {"arrival": found})


@require_POST
def revoke(request: Request) -> HttpResponse:
    token = _posted_token(request)
    tokens.revoke(token)
    return answer(request, f"Revoked {token.name}. Its sessions stay.", reverse("connect"))


@require_POST
def mode(request: Request) -> HttpResponse:
    token, observe = _posted_token(request), "observe" in request.POST
    tokens.set_observe(token, observe)
    notice = (
        f"From its next request, {token.name} is {'only observed' if observe else 'collected'}."
    )
    return answer(request, notice, reverse("connect"))


@require_POST
def give(request: Request, id: str) -> HttpResponse:
    token = _posted_token(request)
    tokens.give(token, get_session(id))
    return answer(request, f"{token.name} can now work on this session.", _access_url(id))


@require_POST
def take_back(request: Request, id: str) -> HttpResponse:
    token = _posted_token(request)
    tokens.take_back(token, get_session(id))
    return answer(request, f"Took this session back from {token.name}.", _access_url(id))


def _create(request: Request) -> tuple[Token, str]:
    return tokens.create_token(operating_user(request), **cleaned(_NewTokenForm(request.POST)))


def _rotate(request: Request) -> tuple[Token, str]:
    """The form posts the old secret's ending, so that a reload can't rotate the token twice."""
    token = _posted_token(request)
    # Whoever has the secret of such a token can purge everywhere.
    if token.role == Token.Role.OPERATOR and token.user.is_staff and not request.user.is_staff:
        raise Forbidden("only an admin can rotate an operator's token that an admin made")
    if token.ending != request.POST["rotate"]:
        raise Refused(f"the token {token.name} has been rotated already, and keeps its new secret")
    return token, tokens.rotate(token)


def _posted_token(request: Request) -> Token:
    operating_user(request)
    return token_in_force(number(request.POST, "token") or 0)


def _access_url(id: str) -> str:
    return f"{reverse('session-settings', args=[id])}#access"
