import pytest

from ctxgc.actions.accounts import first_admin
from ctxgc.actions.sessions import Setup, create_session
from tests.build import add
from tests.scripted import Provider


@pytest.fixture
def owner(db):
    return first_admin()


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
