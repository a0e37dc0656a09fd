"""What to paste into an agent, with this server's address and a token filled in."""

import os
from dataclasses import dataclass

from django.conf import settings
from django.template.loader import render_to_string

from ctxgc.formats.dialects.registry import PROVIDERS

PLACEHOLDER = "YOUR_CTXGC_TOKEN"


@dataclass(frozen=True, slots=True)
class Upstream:
    """A route of the proxy. Neither its address nor its key is shown: both may be secret."""

    name: str
    label: str
    prefix: str  # of its settings' names
    usual: str
    on: bool
    keyed: bool


@dataclass(frozen=True, slots=True)
class Snippet:
    name: str
    title: str
    use: str
    language: str
    text: str


_WAYS = (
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
            provider.usual_url,
            on=bool(settings.UPSTREAMS[name]),
            keyed=bool(os.environ.get(provider.key_variable, "").strip()),
        )
        for name, provider in PROVIDERS.items()
    ]


def snippets(address: str, secret: str) -> list[Snippet]:
    values = {"address": address, "secret": secret or PLACEHOLDER}
    return [
        Snippet(name, title, use, language, render_to_string(f"connect/{name}.txt", values).strip())
        for name, title, use, language in _WAYS
    ]
