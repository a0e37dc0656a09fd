from contextlib import ExitStack

import httpx2
import pytest

from ctxgc.client import Client
from tests.scripted import Provider

pytest.register_assert_rewrite("tests.faults.agents")

from tests.faults.agents import Fleet, echo  # noqa: E402


@pytest.fixture
def installation(installation):
    yield installation
    installation.kill()  # a graceful stop takes seconds


@pytest.fixture
def upstream():
    with Provider() as provider:
        provider.default = echo
        yield provider


@pytest.fixture
def fleet_at():
    """Makes a fleet for the server at a URL. Its client outwaits a start on the slowest machine."""
    with ExitStack() as stack:

        def make(url, token, **sizes):
            headers = {"Authorization": f"Bearer {token}", "X-Ctxgc-Token": token}
            http = stack.enter_context(httpx2.Client(base_url=url, headers=headers, timeout=120))
            return Fleet(stack.enter_context(Client(url, token, retry_for=120)), http, **sizes)

        yield make
