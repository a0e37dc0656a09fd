import shutil

import pytest
from django.urls import reverse
from playwright.sync_api import expect, sync_playwright

from ctxgc.accounts.users import create_login_link
from tests.servers import program

expect.set_options(timeout=30_000)  # as for its actions: only a broken test waits this long


@pytest.fixture(scope="package")
def chromium():
    path = shutil.which("chromium-browser") or program("chromium")
    # Playwright keeps an event loop running in this thread, which Django takes for async code.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=path)
            yield browser
            browser.close()


@pytest.fixture
def page(transactional_db, chromium):
    with chromium.new_context() as context:
        yield context.new_page()


@pytest.fixture
def address(live_server):
    return live_server.url


@pytest.fixture
def errors():
    """The browser console's errors. A test takes out those that it expects."""
    return []


@pytest.fixture
def visit(address, owner, page, errors):
    """Opens a path, signed in. A console error or a request to another host fails the test."""
    requests = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.context.on("request", lambda request: requests.append(request.url))
    page.goto(address + reverse("login-link", args=[create_login_link(owner)]))
    yield lambda path: page.goto(address + path)
    assert errors == []
    assert [url for url in requests if not url.startswith(f"{address}/")] == []
