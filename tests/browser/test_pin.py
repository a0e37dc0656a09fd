import re

import pytest
from playwright.sync_api import expect

from tests.build import rounds, user

pytestmark = pytest.mark.browser


def test_a_collected_part_that_is_pinned_returns_to_the_payload(visit, new_session, page):
    task = user("Fix it. ![x](http://images.invalid/x.png) <script>console.error('ran')</script>")
    session = new_session(task, *rounds(40), title="Long", budget=3_000, keep_last_n_messages=2)
    # Beyond the first page, so that it has to be scrolled to.
    results = session.parts.filter(fate="collected", kind="tool_result", number__gt=50)
    gone = results.earliest("number")

    visit("/")
    page.get_by_role("link", name="Long").click()
    page.locator("#later").scroll_into_view_if_needed()
    part = page.locator(f"#p{gone.number}")
    expect(part).to_contain_text("Collected")
    part.get_by_role("link", name="Show more").click()
    expect(part).to_contain_text("Show less")

    button = page.locator(f"#pin-p{gone.number}")
    button.focus()
    top = part.bounding_box()["y"]
    page.keyboard.press("Enter")
    expect(part).to_contain_text("Pinned by admin")
    expect(page.locator(f"#p{gone.group}")).to_contain_text("Pinned by admin")
    expect(page.locator("#budget")).to_contain_text("Pinned")
    expect(button).to_be_focused()
    expect(part).to_contain_text("Show less")
    assert part.bounding_box()["y"] == pytest.approx(top, abs=1)

    part.get_by_role("link", name="Live").click()
    expect(page).to_have_url(re.compile("/payload/"))
    expect(part).to_contain_text(gone.text.splitlines()[1])
    page.get_by_role("button", name="Undo").click()
    expect(part).to_have_count(0)


def test_a_note_is_added_from_the_first_view_and_typing_outlasts_a_refresh(visit, collected, page):
    visit(f"/sessions/{collected.id}/")
    note, panel = page.get_by_label("Standing note"), page.locator("#knowledge")
    note.fill("Never deploy")
    panel.get_by_role("button", name="Pin this item").click()
    expect(panel.locator("#known-request")).to_contain_text("Pinned")
    expect(note).to_have_value("Never deploy")
    note.press("Enter")
    expect(panel.locator("#known-rules")).to_contain_text("Never deploy")
    expect(note).to_have_value("")
    page.get_by_role("link", name="Next payload").click()
    expect(page.locator("#view")).to_contain_text("- Never deploy")
