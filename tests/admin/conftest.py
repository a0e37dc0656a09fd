import pytest


@pytest.fixture
def admin(client, owner):
    client.force_login(owner)
    return client
