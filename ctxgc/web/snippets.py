"""What to paste into an agent, with this server's address and a token filled in."""

import os
from dataclasses import dataclass

from django.conf import settings
from django.template.loader import render_to_string

from ctxgc.formats.dialects.registry import PROVIDERS

TOKEN_PLACEHOLDER = "YOUR_CTXGC_TOKEN"


@dataclass(frozen=True, slots=True)
class Upstream:
    """A provider that the proxy forwards to. Its URL and key are left out: both may be secret."""

    name: str
    label: str
    prefix: str  # of its environment variables
    usual: str  # the provider's public URL
    on: bool  # its upstream URL is set
    keyed: bool  # the server has an API key for it


@dataclass(frozen=True, slots=True)
class SetupSnippet:
    name: str
    title: str
    use: str
    language: str
    text: str


_SNIPPETS = (
    ("openai", "OpenAI SDK", "Through the proxy", "python"),
    ("anthropic", "Anthropic SDK", "Through the proxy", "python"),
    ("environment", "Environment only", "For a client that can’t add headers", "bash"),
    ("client", "ctxgc.client", "For an agent that you write", "python"),
    ("curl", "curl", "The JSON API", "bash"),
    ("mcp", "MCP", "Tools for a model to manage its own context", "json"),
)


def upstreams() -> list[Upstream]:
    return [
        Upstream(
            name,
            provider.label,
            f"CTXGC_{name.upper()}",
            provider.default_url,
            on=bool(settings.UPSTREAMS[name]),
            keyed=bool(os.environ.get(provider.key_variable, "").strip()),
        )
        for name, provider in PROVIDERS.items()
    ]


def snippets(address: str, secret: str) -> list[SetupSnippet]:
    values = {"address": address, "secret": secret or TOKEN_PLACEHOLDER}
    return [
        SetupSnippet(id, title, use, lexer, render_to_string(f"connect/{id}.txt", values).strip())
        for id, title, use, lexer in _SNIPPETS
    ]
