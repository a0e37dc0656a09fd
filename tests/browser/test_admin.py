import pytest
from playwright.sync_api import expect

from tests.build import assistant, user

pytestmark = pytest.mark.browser


def test_an_edit_in_the_admin_shows_in_the_payload_and_the_log(new_session, page, visit):
    session = new_session(user("Hi"), assistant("The code is 4711."), user("Ok"), title="Door")
    page.get_by_role("link", name="Admin").click()
    page.get_by_role("link", name="Parts", exact=True).click()
    page.locator("#searchbar").fill(f"{session.id} code")
    page.keyboard.press("Enter")
    expect(page.locator("#result_list tbody tr")).to_have_count(1)
    page.locator("#result_list tbody th a").click()
    page.get_by_label("Text:").fill("The code is withheld.")
    page.get_by_label("Note:").fill("A secret")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".messagelist")).to_contain_text("changed successfully")

    page.get_by_role("link", name="Back to the console").click()
    page.get_by_role("link", name="Door").click()
    visit(f"/sessions/{session.id}/payload/")
    expect(page.locator("#view")).to_contain_text("The code is withheld.")
    expect(page.locator("#view")).not_to_contain_text("4711")
    page.get_by_role("link", name="Log", exact=True).click()
    page.get_by_role("link", name="Run 1").click()
    for said in ("Edit", "A secret", "admin"):
        expect(page.locator(".run-head")).to_contain_text(said)
