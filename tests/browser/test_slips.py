"""A key, a second click or a lapsed sign-in does nothing that was not meant."""

import pytest
from django.contrib.sessions.models import Session as SignIn
from django.urls import reverse
from playwright.sync_api import expect

from ctxgc.accounts.users import create_login_link
from ctxgc.engine.values import State
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, part
from tests.web.pages import url

pytestmark = pytest.mark.browser


def test_enter_in_the_note_saves_it_and_keeps_the_pin(visit, page, small):
    set_state(small.id, State.PINNED, OPERATOR, part_ids=[3])
    visit(url(small, "?inspect=3"))
    page.get_by_label("Note").fill("Needed later")
    page.keyboard.press("Enter")
    expect(page.locator("#notices")).to_contain_text("Saved the note on part 3")
    assert (part(small, 3).state, part(small, 3).state_note) == ("PINNED", "Needed later")


def test_the_inspector_leaves_the_toolbar_in_reach_and_a_phone_has_import(visit, page, small):
    page.set_viewport_size({"width": 1280, "height": 800})
    visit(url(small, "?inspect=3"))
    expect(page.get_by_label("Note")).to_be_visible()
    button = page.locator("#collect").bounding_box()
    assert button["x"] + button["width"] <= page.locator("#inspector").bounding_box()["x"]
    page.set_viewport_size({"width": 360, "height": 700})
    visit("/log/")
    expect(page.get_by_role("link", name="Import", exact=True)).to_be_in_viewport(ratio=1)


def test_keys_change_nothing_on_an_earlier_payload(visit, page, small):
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    visit(url(small, "payload/?at=5"))
    for key in ("j", "x", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#inspector")).to_be_visible()
    assert posts == []


def test_a_range_ends_when_the_session_is_left(visit, page, small):
    visit(url(small))
    for come_back in (page.get_by_role("link", name="Small").click, page.go_back):
        page.get_by_role("button", name="Select range").click()
        page.reload()
        expect(page.locator("#range")).to_be_visible()
        page.get_by_role("link", name="Sessions").click()
        come_back()
        page.wait_for_url(f"**{url(small)}")
        expect(page.locator("#range")).to_be_hidden()


def test_a_double_click_writes_once(visit, page, collected):
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    visit(url(collected, "preview/?budget=1500"))
    page.locator("#apply").dblclick()
    expect(page.locator("#notices")).to_contain_text("Applied.")
    page.locator("#undo").dblclick()
    expect(page.locator("#notices")).to_contain_text("Undid run 2")
    visit(url(collected, "summary/edit/"))
    page.get_by_label("The summary’s text").fill("So far, so good.")
    page.get_by_role("button", name="Save as").dblclick()
    expect(page.locator("#notices")).to_contain_text("Saved the summary")
    assert len(posts) == 3


def test_a_pin_over_the_budget_waits_for_an_answer(visit, page, collected):
    visit(url(collected))
    page.get_by_role("button", name="Select range").click()
    page.get_by_label("Last message").fill("80")
    page.locator("#range").get_by_role("button", name="Pin").click()
    expect(page.locator("#notices")).to_contain_text("in a budget of 3,000")
    assert not collected.parts.filter(state="PINNED").exists()
    page.get_by_role("button", name="Pin anyway").click()
    expect(page.locator("#notices .failed")).to_contain_text("over the budget of 3,000")
    assert part(collected, 50).state == "PINNED"


@pytest.mark.parametrize(
    ("path", "field", "button", "done"),
    [
        ("{here}summary/edit/", "textarea", "Save as a new version", "Saved the summary"),
        ("{here}parts/3/story/", "[name=note]", "Pin", "Pinned part 3"),
        ("/admin/ctxgc/session/{id}/change/", "[name=title]", "Save", "changed successfully"),
    ],
    ids=["plain", "htmx", "admin"],
)
def test_typed_text_outlasts_the_sign_in(
    visit, page, address, owner, small, path, field, button, done
):
    visit(path.format(here=url(small), id=small.id))
    page.locator(field).fill("Typed with care")
    SignIn.objects.all().delete()
    page.get_by_role("button", name=button, exact=True).click()
    expect(page.get_by_role("dialog", name="You are signed out")).to_be_visible()
    page.context.new_page().goto(address + reverse("login-link", args=[create_login_link(owner)]))
    page.get_by_role("button", name="Close").click()
    expect(page.locator(field)).to_have_value("Typed with care")
    page.get_by_role("button", name=button, exact=True).click()
    expect(page.get_by_text(done)).to_be_visible()
