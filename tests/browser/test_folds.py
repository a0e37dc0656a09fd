import pytest
from playwright.sync_api import expect

from tests.web.habits import new_agent, slide
from tests.web.pages import url

pytestmark = pytest.mark.browser


def test_keys_pass_over_a_closed_fold_and_a_link_opens_it(visit, page, owner):
    slide(agent := new_agent(owner), 3)
    visit(url(agent.session))
    for key in "jjj":
        page.keyboard.press(key)
    expect(page.locator("#p9")).to_be_focused()
    expect(page.locator("#p5")).to_be_hidden()
    page.evaluate("location.hash = 'p5'")
    expect(page.locator("#p5")).to_be_focused()
    page.keyboard.press("p")
    expect(page.locator("#p5")).to_contain_text("still sent")
    visit(url(agent.session, "parts/8/"))
    expect(page.locator("#p8")).to_be_in_viewport()
