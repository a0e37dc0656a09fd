import httpx2
import pytest

from tests.build import assistant
from tests.upstream import openai_says

PATHS = {"openai": "/proxy/openai/v1/chat/completions", "anthropic": "/proxy/anthropic/v1/messages"}


@pytest.fixture
def upstream(upstream):
    upstream.default = openai_says(assistant("ok"))
    return upstream


@pytest.fixture
def token(server, new_token):
    return new_token()


@pytest.fixture
def http(server, token, upstream):
    with httpx2.Client(base_url=server, headers={"X-Ctxgc-Token": token}, timeout=60) as client:
        yield client


@pytest.fixture
def ask(http):
    """Sends a history through the proxy. Keywords with capitals are its headers."""

    def ask(*messages, to="openai", **options):
        headers = {f"X-Ctxgc-{k}": str(options.pop(k)) for k in list(options) if k[0].isupper()}
        return http.post(
            PATHS[to], json={"model": "m", "messages": messages, **options}, headers=headers
        )

    return ask
