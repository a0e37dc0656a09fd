import re

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from ctxgc.accounts.users import create_login_link
from ctxgc.demo import load_demo
from tests.build import sent_text

pytestmark = pytest.mark.browser


def test_an_operator_finds_why_the_agent_forgot_an_invoice_and_brings_it_back(
    live_server, owner, page
):
    load_demo(owner)
    session = owner.sessions.get(key="demo:support-chat")
    original = session.parts.filter(text__contains="INV-20931").exclude(fate="live").earliest("id")
    assert original.text not in sent_text(session)
    errors, requests = [], []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))

    page.goto(live_server.url + reverse("login-link", args=[create_login_link(owner)]))
    page.get_by_label("Search all history").fill("INV-2")
    page.keyboard.press("Enter")
    expect(page.locator(".hit mark").first).to_have_text("INV-2")
    page.wait_for_load_state()
    page.keyboard.type("0931")
    expect(page.locator(".hit mark").first).to_have_text("INV-20931")
    expect(page.locator(".hit mark").first).to_have_css("display", "inline")
    expect(page).to_have_url(re.compile(r"/search/\?q=INV-20931$"))

    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".hit-link").nth(1)).to_be_focused()

    link = page.locator(f"#hit-{session.id}-{original.number}")
    hit = page.locator(".hit", has=link)
    why = original.placement.reason.explain(original.fate)
    hit.get_by_role("link", name=f"Run {original.fate_run}: {why}").click()
    expect(page.locator("#view")).to_contain_text(why)
    page.go_back()

    hit.get_by_role("button", name="Restore and pin").click()
    expect(hit).to_contain_text("Pinned by admin")
    expect(link).to_be_focused()
    assert original.text in sent_text(session)
    page.keyboard.press("Enter")
    expect(page.locator(f"#p{original.number}")).to_be_in_viewport()

    assert errors == []
    assert all(url.startswith(live_server.url) for url in requests)
