import pytest
from playwright.sync_api import expect

from ctxgc.models import Session
from tests.build import rounds, strings, user
from tests.proxy.conftest import ask, http, token, upstream  # noqa: F401 - fixtures
from tests.upstream import openai_says

# ruff: noqa: F811
pytestmark = pytest.mark.browser


@pytest.fixture
def address(server):
    return server


def test_a_token_made_in_the_browser_connects_the_snippet_beside_it(
    visit, page, upstream, monkeypatch
):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit("/")
    page.get_by_role("link", name="Connect an agent").click()
    page.get_by_label("Name").fill("support-bot")
    page.get_by_role("button", name="Create token").click()
    expect(page.locator("#arrival")).to_contain_text("Waiting for the first request")
    page.locator("#way-openai").get_by_role("button", name="Copy").click()
    expect(page.locator("#way-openai")).to_contain_text("Copied")

    monkeypatch.setenv("OPENAI_API_KEY", "sk-provider")
    exec(page.evaluate("navigator.clipboard.readText()"), {})
    assert upstream.requests[0]["messages"] == [user("Hello")]
    expect(page.locator("#arrival")).to_contain_text("came through the proxy", timeout=15_000)
    expect(page.locator("#tokens")).not_to_contain_text("Never used")
    page.get_by_role("link", name="Open “Hello”").click()
    expect(page.locator("#session-head")).to_contain_text("Token support-bot")


def test_a_double_click_on_create_keeps_the_secret(visit, page):
    visit("/connect/")
    page.get_by_label("Name").fill("bot")
    # Both clicks come before the first answer, which this holds back.
    held = []
    page.route("**/connect/", lambda route: held.append(route))
    with page.expect_request("**/connect/"):
        page.evaluate("""() => new Promise((done) => {
            const button = document.querySelector(".new-token button");
            button.click();
            setTimeout(() => done(button.click()), 50);
        })""")
    page.wait_for_timeout(200)
    (route,) = held
    route.continue_()
    expect(page.locator("#secret")).to_contain_text("ctxgc_")


def test_a_part_pinned_midway_is_in_the_next_forwarded_request(visit, page, upstream, ask):
    history = [user("Fix it.")]

    def go_on(count):
        for _ in range(count):
            asked, answered = rounds(1, start=len(history) // 2)
            upstream.script = [openai_says(asked)]
            assert ask(*history, Budget=3000).status_code == 200
            history.extend([asked, answered])
        return list(strings(upstream.requests[-1]))

    before = go_on(24)
    session = Session.objects.get()
    gone = session.parts.filter(fate="collected", kind="tool_result").earliest("number")
    assert gone.text not in before

    visit(f"/sessions/{session.id}/")
    page.locator(f"#pin-p{gone.number}").click()
    expect(page.locator(f"#p{gone.number}")).to_contain_text("Pinned by admin")
    assert gone.text in go_on(1)
    page.get_by_role("link", name="Requests").click()
    assert gone.text in go_on(10)
    expect(page.locator(".exchanges tbody tr")).to_have_count(35, timeout=15_000)
    assert Session.objects.count() == 1


def test_the_api_reference_renders_from_this_host_alone(visit, page):
    visit("/connect/")
    page.get_by_role("link", name="API reference").click()
    page.locator(".opblock-summary-control").first.click(timeout=60_000)
    expect(page.get_by_role("button", name="Try it out")).to_be_visible()
