import re

import pytest
from playwright.sync_api import expect

from ctxgc.engine.pressure import Health
from ctxgc.engine.values import State
from ctxgc.models import Session
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, assistant, sent_text, user

pytestmark = pytest.mark.browser


def test_filtered_sessions_are_tagged_together(new_session, page, visit):
    for title in ("Billing one", "Billing two", "Other"):
        new_session(user("Hi"), title=title)
    visit("/")
    page.get_by_label("Title, id or model").fill("billing")
    expect(page).to_have_url(re.compile(r"/\?q=billing$"))
    page.get_by_label("Select all on this page").check()
    expect(page.locator(".picked")).to_have_text("2 selected")
    page.get_by_label("Tag to add or remove").fill("money")
    page.keyboard.press("Enter")
    expect(page.locator("#notices")).to_contain_text("Tagged 2 sessions")
    expect(page.locator("tbody tr")).to_have_count(2)


def test_the_table_fits_with_the_longest_health(small, page, visit):
    Session.objects.update(health=Health.GAVE_WAY, reclaimed_tokens=12_345_678)
    visit("/")
    table = page.locator(".selection .table")
    expect(table).to_contain_text("Instructions left out")
    for width in (1280, 1200, 1080, 1000, 720, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert table.evaluate("table => table.scrollWidth - table.clientWidth") == 0, width


def test_a_bad_tag_keeps_the_selection_and_the_text(small, page, visit, errors):
    visit("/")
    page.get_by_label("Select Small").check()
    page.get_by_label("Tag to add or remove").fill("a!")
    page.keyboard.press("Enter")
    expect(page.locator("#notices")).to_contain_text("use up to 40 letters")
    expect(page.get_by_label("Tag to add or remove")).to_have_value("a!")
    expect(page.get_by_label("Select Small")).to_be_checked()
    errors[:] = [error for error in errors if "400" not in error]


def test_a_lost_fact_is_traced_to_its_run_and_restored(new_session, page, visit):
    session = new_session(user("Hi"), assistant("It is INV-20931."), user("Ok"))
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[2])
    page.get_by_role("link", name="Log", exact=True).click()
    page.get_by_label("Fact lost").fill("INV-20931")
    expect(page.locator("#results")).to_contain_text("1 matching run")
    page.get_by_role("link", name="Run 1").click()
    page.get_by_role("button", name="Restore and pin INV-20931").click()
    expect(page.locator("#facts")).to_contain_text("Back")
    assert "INV-20931" in sent_text(session)

    page.get_by_role("link", name="Log", exact=True).click()
    page.get_by_role("button", name="Clear…").click()
    page.get_by_role("button", name="Clear the log").click()
    expect(page.locator("#notices")).to_contain_text("Cleared 2 records of 2 runs")
