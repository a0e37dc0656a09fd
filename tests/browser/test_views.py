import json
import re

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from ctxgc.accounts.users import create_login_link
from ctxgc.sessions.earlier_payloads import earlier_payload
from tests.build import add, chat, fates, part, rounds, sent_text, summarize, user

pytestmark = pytest.mark.browser


@pytest.fixture
def visit(live_server, owner, page):
    """Opens a session's page. The test fails on a console error or a request to another host."""
    errors, requests = [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(live_server.url + reverse("login-link", args=[create_login_link(owner)]))
    yield lambda session: page.goto(live_server.url + reverse("session", args=[session.id]))
    assert errors == []
    assert all(url.startswith(live_server.url) for url in requests)


def test_a_preview_is_pinned_from_applied_and_undone(new_session, page, visit):
    session = new_session(user("Fix it."), *rounds(12), budget=4_000, keep_last_n_messages=2)
    visit(session)
    page.get_by_role("link", name="Preview").click()
    page.get_by_label("Budget", exact=True).fill("1800")
    page.keyboard.press("Enter")
    expect(page.locator("#plan")).to_contain_text("in a budget of 1,800")

    rows = page.locator(".rows .part")
    saved = int(rows.filter(has_text="Tool result").first.get_attribute("id")[1:])
    page.locator(f"#pin-p{saved}").click()
    expect(page.locator(f"#p{saved}")).to_have_count(0)
    going = {int(row.get_attribute("id")[1:]) for row in rows.all()}
    after = re.search(r"→ ([\d,]+)", page.locator("#plan h2").inner_text())[1]

    page.locator("#apply").click()
    expect(page.locator("#notices")).to_contain_text(f"to {after} tokens")
    assert {id for id, fate in fates(session).items() if fate != "live"} == going

    page.locator("#undo").click()
    expect(page.locator("#notices")).to_contain_text("Undid run 2")
    assert set(fates(session).values()) == {"live"}
    assert part(session, saved).state == "PINNED"


def test_a_summary_is_edited_compared_and_reverted(new_session, page, visit):
    session = new_session(user("Plan the trip."), *chat(12), keep_last_n_messages=2)
    summarize(session)
    visit(session)
    expect(page.locator("#summary-panel")).to_contain_text("Version 1 is in the payload")
    page.locator("#summary-panel").get_by_role("link").click()
    page.get_by_role("link", name="Edit").click()

    editor = page.get_by_label("The summary’s text")
    editor.fill(f"{editor.input_value()}\nWe leave on Friday. <script>console.error(1)</script>")
    add(session, user("Are you there?"))
    expect(page.locator("#toolbar")).to_contain_text("History 26")  # and the typing survives it
    page.get_by_role("button", name="Save as a new version").click()
    expect(page.locator("#version h2")).to_contain_text(re.compile(r"Version 2\s+By hand"))
    assert "We leave on Friday." in sent_text(session)

    page.get_by_role("link", name="Changes", exact=True).click()
    expect(page.locator(".comparison ins")).to_contain_text("We leave on Friday.")
    page.locator("#version").get_by_role("link", name="Version 1").click()
    page.get_by_role("button", name="Revert to this version").click()
    expect(page.locator("#version h2")).to_contain_text("In the payload")
    assert "Friday" not in sent_text(session)


def test_a_turn_is_picked_from_the_timeline_copied_and_compared(new_session, page, visit):
    session = new_session(user("Fix it."), budget=1_500, keep_last_n_messages=2)
    for n in range(14):
        add(session, *rounds(1, start=n))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(session)
    page.locator('.timeline a[href$="?at=26"]').click()
    expect(page.locator("#turns h2")).to_contain_text("Before message 26")
    page.locator("#copy-openai").click()
    expect(page.locator("#copy-openai")).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert json.loads(copied) == earlier_payload(session.id, 26).render()

    page.get_by_role("link", name="Difference").click()
    expect(page).to_have_url(re.compile(r"difference/\?at=26"))
    left_out = page.locator(".step-collected").first
    left_out.locator("summary").click()
    expect(left_out.locator(".part").first).to_contain_text("Run")
