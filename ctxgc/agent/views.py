"""The Connect page: API tokens, setup snippets, and whether an agent has connected yet."""

import os
from dataclasses import dataclass

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from ctxgc.accounts import tokens
from ctxgc.accounts.projects import chosen_project
from ctxgc.accounts.tokens import active_tokens, get_active_token
from ctxgc.errors import BadInput, Forbidden, Refused
from ctxgc.formats.dialects.registry import PROVIDERS
from ctxgc.models import Project, Token, User
from ctxgc.models.project import DEFAULT_PROJECT
from ctxgc.proxy.traffic import latest_activity
from ctxgc.sessions.lookups import get_session
from ctxgc.web.formatting import as_sentence
from ctxgc.web.params import ConsoleRequest, cleaned_data_or_raise, int_param, signed_in_user
from ctxgc.web.responses import require_operator, respond_with_notice

TOKEN_PLACEHOLDER = "YOUR_CTXGC_TOKEN"
RUN_COMMANDS = ("ctxgc run -- claude", "ctxgc run -- codex", "ctxgc run -- python my_agent.py")
ROLES = [
    (Token.Role.AGENT.value, "Agent: its own sessions"),
    (Token.Role.OPERATOR.value, "Operator: every session"),
    (Token.Role.VIEWER.value, "Viewer: reads only"),
]


@dataclass(frozen=True, slots=True)
class Upstream:
    """A provider that the proxy forwards to. Its URL and key are left out: both may be secret."""

    name: str
    label: str
    prefix: str  # of its environment variables
    usual: str  # the provider's public URL
    on: bool  # its upstream URL is set
    key_variable: str  # empty if the project's own upstream names none
    keyed: bool  # the server has an API key for it


@dataclass(frozen=True, slots=True)
class SetupSnippet:
    name: str
    title: str
    use: str
    language: str
    text: str


_SNIPPETS = (
    ("claude-code", "Claude Code", "With its own key or sign-in", "bash"),
    ("codex", "Codex", "With an API key", "bash"),
    ("opencode", "opencode", "With OpenAI or Anthropic", "bash"),
    ("openai", "OpenAI SDK", "Python", "python"),
    ("anthropic", "Anthropic SDK", "Python", "python"),
    ("openai-agents", "OpenAI Agents SDK", "Python", "python"),
    ("pydantic-ai", "Pydantic AI", "Python", "python"),
    ("vercel", "Vercel AI SDK", "JavaScript", "javascript"),
    ("langchain", "LangChain", "And LangGraph", "python"),
    ("litellm", "LiteLLM", "Python", "python"),
    ("environment", "Environment only", "For a client that can’t add headers", "bash"),
    ("client", "ctxgc.client", "For an agent that you write", "python"),
    ("curl", "curl", "The JSON API", "bash"),
    ("mcp", "MCP", "Tools for a model to manage its own context", "json"),
)


def _upstreams(project: Project) -> list[Upstream]:
    upstreams = []
    for name, provider in PROVIDERS.items():
        own_url, variable = project.own_upstream(provider)
        variable = variable if own_url else provider.key_variable
        upstream = Upstream(
            name,
            provider.label,
            f"CTXGC_{name.upper()}",
            provider.default_url,
            on=bool(project.upstream(provider)),
            key_variable=variable,
            keyed=bool(variable and os.environ.get(variable, "").strip()),
        )
        upstreams.append(upstream)
    return upstreams


def _shown_project(user: User, token: Token | None) -> Project | None:
    """Whose upstreams the page describes: the token's, or else the one that the form starts on."""
    if token:
        return token.project
    names = user.operated_projects or list(user.roles)
    return Project.objects.filter(name__in={DEFAULT_PROJECT} & {*names} or names).first()


def snippets(address: str, secret: str) -> list[SetupSnippet]:
    values = {"address": address, "secret": secret or TOKEN_PLACEHOLDER}
    return [
        SetupSnippet(id, title, use, lexer, render_to_string(f"connect/{id}.txt", values).strip())
        for id, title, use, lexer in _SNIPPETS
    ]


class _NewTokenForm(forms.Form):
    name = forms.CharField(max_length=100)
    role = forms.ChoiceField(choices=ROLES)
    observe = forms.BooleanField(required=False)


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def connect(request: ConsoleRequest) -> HttpResponse:
    """A new secret is shown only in the response to its POST, so that POST does not redirect."""
    token, secret, cause = None, "", ""
    if request.method == "POST":
        try:
            token, secret = _rotate(request) if "rotate" in request.POST else _create(request)
        except BadInput as error:
            cause = as_sentence(str(error))
    elif id := int_param(request.GET, "token"):
        token = get_active_token(signed_in_user(request), id)
    project = _shown_project(signed_in_user(request), token)
    upstreams = _upstreams(project) if project else []
    values = {
        "secret": secret,
        "cause": cause,
        "typed": request.POST if cause else {},
        "roles": ROLES,
        "run_commands": RUN_COMMANDS,
        "arrival": token and latest_activity(token),
        "tokens": _managed_tokens(request),
        "project": project,
        "upstreams": upstreams,
        "first": next((each.name for each in upstreams if each.on), "client"),  # the tab to open
        "snippets": snippets(request.build_absolute_uri("/").rstrip("/"), secret),
        "placeholder": TOKEN_PLACEHOLDER,
    }
    return render(request, "connect/connect.html", values, status=400 if cause else 200)


@require_safe
def arrival(request: ConsoleRequest) -> HttpResponse:
    """Polled for a token's first request. 204 if unchanged, so screen readers don't repeat it."""
    require_operator(request)
    token = _managed_tokens(request).filter(id=int_param(request.GET, "token") or 0).first()
    found = token and latest_activity(token)
    if found and found.stamp == request.GET.get("seen"):
        return HttpResponse(status=204)
    return render(request, "connect/_arrival.html", {"arrival": found})


@require_POST
def revoke(request: ConsoleRequest) -> HttpResponse:
    token = _posted_token(request)
    tokens.revoke(token)
    return respond_with_notice(
        request, f"Revoked {token.name}. Its sessions stay.", reverse("connect")
    )


@require_POST
def set_mode(request: ConsoleRequest) -> HttpResponse:
    token, observe = _posted_token(request), "observe" in request.POST
    tokens.set_observe(token, observe)
    notice = (
        f"From its next request, {token.name} is {'only observed' if observe else 'collected'}."
    )
    return respond_with_notice(request, notice, reverse("connect"))


@require_POST
def grant_session(request: ConsoleRequest, id: str) -> HttpResponse:
    token = _posted_token(request)
    tokens.grant_session(token, get_session(id))
    return respond_with_notice(
        request, f"{token.name} can now work on this session.", _access_url(id)
    )


@require_POST
def revoke_session(request: ConsoleRequest, id: str) -> HttpResponse:
    token = _posted_token(request)
    tokens.revoke_session(token, get_session(id))
    return respond_with_notice(
        request, f"Took this session back from {token.name}.", _access_url(id)
    )


def _create(request: ConsoleRequest) -> tuple[Token, str]:
    user = require_operator(request)
    project = chosen_project(user, request.POST.get("project"))
    fields = cleaned_data_or_raise(_NewTokenForm(request.POST))
    return tokens.create_token(user, project=project.name, **fields)


def _rotate(request: ConsoleRequest) -> tuple[Token, str]:
    """The form posts the old secret's ending, so that a reload can't rotate the token twice."""
    token = _posted_token(request)
    # Whoever has the secret of such a token can purge everywhere.
    if token.role == Token.Role.OPERATOR and token.user.is_staff and not request.user.is_staff:
        raise Forbidden("only an admin can rotate an operator's token that an admin made")
    if token.ending != request.POST["rotate"]:
        raise Refused(f"the token {token.name} has been rotated already, and keeps its new secret")
    return token, tokens.rotate(token)


def _posted_token(request: ConsoleRequest) -> Token:
    return get_active_token(require_operator(request), int_param(request.POST, "token") or 0)


def _managed_tokens(request: ConsoleRequest) -> QuerySet[Token]:
    return active_tokens().filter(project__in=signed_in_user(request).operated_projects)


def _access_url(id: str) -> str:
    return f"{reverse('session-settings', args=[id])}#access"
