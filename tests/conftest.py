import itertools
import socket
import threading

import pytest

from ctxgc.accounts.tokens import create_token
from ctxgc.accounts.users import get_or_create_admin
from ctxgc.jobs import leases
from ctxgc.models import User
from ctxgc.sessions.setup import Setup, create_session
from tests.build import add, rounds, system, user
from tests.scripted import Provider

pytest_plugins = ["tests.stacks"]


@pytest.fixture(autouse=True)
def _leases(request, monkeypatch):
    """The thread that renews a lease can't see a row that is never committed, and would end it."""
    if not {"transactional_db", "live_server"}.intersection(request.fixturenames):
        monkeypatch.setattr(leases, "RENEW_SECONDS", 3_600)


@pytest.fixture
def owner(db):
    return get_or_create_admin()


@pytest.fixture
def new_session(owner):
    """Makes a session with these messages. Keywords that `Setup` lacks override its policy."""

    def make(*messages, **options):
        own = {key: options.pop(key) for key in list(options) if key in Setup.__slots__}
        session = create_session(owner, Setup(overrides=options, **own))
        if messages:
            add(session, *messages)
        return session

    return make


@pytest.fixture
def provider(settings):
    """A scripted provider, set as the summarizer."""
    with Provider() as provider:
        settings.SUMMARIZER_URL = provider.url
        yield provider


@pytest.fixture
def upstream(settings):
    """A scripted provider, set as both of the proxy's upstreams."""
    with Provider() as provider:
        settings.UPSTREAMS = {"openai": provider.url, "anthropic": provider.url.removesuffix("/v1")}
        yield provider


@pytest.fixture
def oidc_provider(settings):
    """An OpenID Connect provider, set for signing in."""
    from tests.oidc_provider import CLIENT_ID, CLIENT_SECRET, OidcProvider

    with OidcProvider() as provider:
        settings.OIDC_ISSUER = provider.url
        settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = CLIENT_ID, CLIENT_SECRET
        yield provider


@pytest.fixture
def new_token(owner):
    """Makes a token, and returns its secret."""
    names = (f"bot-{number}" for number in itertools.count(1))
    return lambda role="agent", **options: create_token(owner, next(names), role, **options)[1]


@pytest.fixture
def server(transactional_db, monkeypatch):
    """The whole application on loopback, in a thread, with no worker. Gives its URL."""
    import uvicorn

    from ctxgc.server.asgi import application

    # On a busy machine, a reply would be taken for one that waits for a writer.
    monkeypatch.setattr("ctxgc.proxy.recording.MAX_LOCK_WAIT_SECONDS", 20)
    options = {"lifespan": "on", "ws": "none", "log_config": None, "timeout_graceful_shutdown": 1}
    server = uvicorn.Server(uvicorn.Config(application, **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def console(client, owner):
    client.force_login(owner)
    return client


@pytest.fixture
def viewer(client, db):
    client.force_login(User.objects.create_user("vic", role="viewer"))
    return client


@pytest.fixture
def small(new_session):
    """Message 2 is the task. Message 3 has text (part 3) and a call (4), which 4 answers (5)."""
    return new_session(system("Be brief."), user("Fix it."), *rounds(2, 20), title="Small")


@pytest.fixture
def collected(new_session):
    """Like `small`, and long enough for run 1 to have collected most of it."""
    history = (system("Be brief."), user("Fix it."), *rounds(40))
    return new_session(*history, title="Long", budget=3_000, keep_last_n_messages=2)


@pytest.fixture
def data_folder(settings, tmp_path):
    settings.DATA_FOLDER = tmp_path
