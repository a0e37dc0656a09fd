import httpx2
import pytest

from ctxgc.accounts.tokens import rotate
from ctxgc.launch.tickets import Ticket, get_or_create_run_token, issued
from ctxgc.models import Exchange, Session
from tests.build import user
from tests.scripted import Provider
from tests.upstream import anthropic_says

pytestmark = pytest.mark.usefixtures("data_folder")
BODY = {"model": "m", "messages": [user("Hello")]}


@pytest.fixture
def own():
    """The agent's provider, which is not the server's."""
    with Provider() as provider:
        yield provider


def ticket_for(provider, **options):
    upstreams = {"openai": provider.url, "anthropic": provider.url.removesuffix("/v1")}
    return issued(Ticket(get_or_create_run_token().digest, upstreams, **options))


def post(server, secret, path="openai/v1/chat/completions", **headers):
    return httpx2.post(f"{server}/proxy/{secret}/{path}", json=BODY, headers=headers)


def test_the_servers_key_goes_only_to_the_servers_upstream(server, upstream, own, monkeypatch):
    monkeypatch.setenv("CTXGC_OPENAI_API_KEY", "sk-server")
    with ticket_for(own) as first, ticket_for(upstream) as second:
        post(server, first)
        post(server, first, Authorization="Bearer sk-agent")
        post(server, second)
    keys = [[headers["Authorization"] for headers in each.headers] for each in (own, upstream)]
    assert keys == [[None, "Bearer sk-agent"], ["Bearer sk-server"]]
    assert "ctxgc_" not in f"{own.paths} {own.headers[0]}"


def test_a_ticket_works_only_at_the_proxy_and_until_its_run_or_a_rotation_ends_it(server, own):
    with ticket_for(own) as ended:
        assert post(server, ended).status_code == 200
        bearer = {"Authorization": f"Bearer {ended}"}
        assert httpx2.get(f"{server}/api/v1/sessions", headers=bearer).status_code == 401
    assert "has ended" in post(server, ended).text
    with ticket_for(own) as secret:
        rotate(get_or_create_run_token())
        assert post(server, secret).status_code == 401
    assert len(own.requests) == 1


def test_the_commands_options_overrule_the_agents_headers(server, own):
    own.default = anthropic_says([{"type": "text", "text": "ok"}])
    with ticket_for(own, budget=5_000, observe=True) as secret:
        headers = {"X-Ctxgc-Budget": "9000", "X-Ctxgc-Mode": "collect"}
        post(server, secret, "anthropic/messages", **headers)  # as Vercel's SDK words the path
    assert (Session.objects.get().budget, Exchange.objects.get().observed) == (5_000, True)
    assert own.paths == ["/v1/messages"]
