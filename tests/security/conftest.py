import pytest

from tests.security.world import World


@pytest.fixture
def world(owner, settings):
    # Looking for a static file at every path would be a third of a walk's time.
    settings.MIDDLEWARE = [name for name in settings.MIDDLEWARE if "servestatic" not in name]
    return World(owner)
