import re

import pytest
from playwright.sync_api import expect

from ctxgc.engine.values import State
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, add, assistant, call, chat, part, result, rounds, user
from tests.web.pages import url

pytestmark = pytest.mark.browser


@pytest.fixture
def long(new_session):
    """Each of its 301 messages is one part."""
    return new_session(user("Go"), *chat(150, 12))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def with_state(session, state):
    return sorted(session.parts.filter(state=state).values_list("number", flat=True))


def test_keys_move_pin_prune_and_release(visit, page, new_session):
    visit(url(new_session(user("Go"), *rounds(2, 10))))
    press(page, "j", "j", "j", "k", "p")
    expect(page.locator("#p2")).to_contain_text("Pinned by admin")
    expect(page.locator("#p2")).to_be_focused()
    press(page, "r", "j", "x")
    expect(page.locator("#p4")).to_contain_text("pruned on request")
    expect(page.locator("#p2")).not_to_contain_text("Pinned")
    press(page, "P")
    expect(page.locator(".part.is-pinned")).to_have_count(3)


def test_the_inspector_follows_the_cursor_and_has_a_url(visit, page, long):
    visit(url(long))
    inspector = page.locator("#inspector")
    press(page, "j", "Enter")
    expect(inspector).to_contain_text("Part 1")
    press(page, "j")
    expect(page).to_have_url(re.compile(r"\?inspect=2$"))
    page.reload()
    inspector.get_by_label("Note").fill("Keep")
    press(page, "x", "Enter")  # typed, and no prune
    expect(inspector).to_contain_text("Run 1 by admin")
    assert (part(long, 2).state, part(long, 2).state_note) == ("PINNED", "Keepx")
    inspector.get_by_label("Max depth").fill("400")
    press(page, "Enter")
    expect(inspector).to_contain_text("a max depth of its own")
    press(page, "Escape")
    expect(inspector).to_be_hidden()
    expect(page).to_have_url(re.compile("/$"))


def test_help_and_search_are_a_key_away_on_any_page(visit, page):
    visit("/log/")
    press(page, "?")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()
    press(page, "Escape")
    expect(page.get_by_role("dialog", name="Keys")).to_be_hidden()
    press(page, "/")
    expect(page.locator("input[name=q]")).to_be_focused()
    expect(page.locator("input[name=q]")).to_have_value("")


def test_a_range_is_chosen_by_keys_or_by_shift_click(visit, page, long):
    visit(url(long))
    press(page, "j", "j", "J", "J", "p")
    expect(page.locator(".part.is-pinned")).to_have_count(3)
    assert with_state(long, "PINNED") == [2, 3, 4]
    press(page, "v", "Escape")
    expect(page.locator("#range")).to_be_hidden()
    page.locator("#p8 .text").click()
    page.locator("#p6 .text").click(modifiers=["Shift"])
    expect(page.locator(".message.selected")).to_have_count(3)
    page.locator("#range").get_by_role("button", name="Summarize").click()
    expect(page.locator("#notices")).to_contain_text("Summarizing messages 6 to 8")
    assert long.jobs.values_list("first_part", "last_part").get() == (6, 8)


def test_a_range_reaches_across_a_jump_on_the_heap_map(visit, page, long):
    visit(url(long))
    press(page, "j", "j", "v")
    strip = page.locator("#strip")
    strip.click(position={"x": strip.bounding_box()["width"] * 0.8, "y": 5})
    expect(page).to_have_url(re.compile(r"#p2[34]\d$"))
    expect(page.locator(".part.current")).to_be_in_viewport()
    reader = page.locator("#strip .reader").bounding_box()["x"] - strip.bounding_box()["x"]
    assert reader / strip.bounding_box()["width"] == pytest.approx(0.8, abs=0.03)
    reached = int(page.url.rpartition("#p")[2])
    press(page, "v", "x")
    expect(page.locator(".part.current")).to_contain_text("Pruned by admin")
    assert with_state(long, "PRUNED") == [*range(2, reached + 1)]


def test_a_filter_goes_into_the_url_and_holds_while_scrolling(visit, page, long):
    visit(url(long))
    page.get_by_label("Role").select_option("assistant")
    expect(page).to_have_url(re.compile(r"\?role=assistant$"))
    page.locator("#later").scroll_into_view_if_needed()
    expect(page.locator("#p60")).to_be_attached()
    expect(page.locator(".message.role-user")).to_have_count(0)


def test_what_happens_elsewhere_shows_and_leaves_the_reader_in_place(visit, page, new_session):
    session = new_session(user("Go"), *chat(8, 30), assistant("Looking.", call("a")))
    visit(url(session, "#p17"))
    page.locator("#p17 .prose").select_text()
    page.locator("#pin-p17").focus()
    selected = page.evaluate("String(getSelection())")
    top = page.locator("#p17").bounding_box()["y"]

    set_state(session.id, State.PINNED, OPERATOR, part_ids=[2, 17])
    add(session, result("a", "Found it"), assistant("All done"))
    expect(page.locator("#row-19")).to_contain_text("Found it")
    expect(page.locator("#m20")).to_contain_text("All done")
    expect(page.locator("#p17")).to_contain_text("Pinned by dana")
    expect(page.locator("#budget")).to_contain_text(f"{session.history_tokens:,} tokens")
    expect(page.locator("#pin-p17")).to_be_focused()
    assert page.evaluate("String(getSelection())") == selected != ""
    assert page.locator("#p17").bounding_box()["y"] == pytest.approx(top, abs=1)

    page.locator("#p2").scroll_into_view_if_needed()
    expect(page.locator("#p2")).to_contain_text("Pinned by dana")


def test_a_hidden_tab_stops_polling_until_it_is_shown(visit, page, new_session):
    session = new_session()
    page.clock.install()
    page.add_init_script(
        """window.polls = 0; window.away = true;
        Object.defineProperty(document, "hidden", { get: () => away });
        const real = fetch;
        window.fetch = (...asked) => (polls++, real(...asked));"""
    )
    visit(url(session))
    add(session, user("The first message"))
    page.clock.run_for(60_000)
    assert page.evaluate("polls") == 0
    page.evaluate("away = false; document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#m1")).to_contain_text("The first message")
    expect(page.get_by_text("No messages yet")).to_have_count(0)


def test_scripts_images_and_script_links_in_a_transcript_do_nothing(visit, page, new_session):
    text = (
        "<script>window.ran = 1</script> <img src=/probe onerror='window.ran = 1'>\n\n"
        "![picture](/probe) [bait](javascript:window.ran=1) <a href='javascript:ran=1'>hook</a>"
    )
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    visit(url(new_session(user(text), assistant(text, call("a", text, x=text)), result("a", text))))
    page.locator("#p1").get_by_text("bait").click()
    press(page, "Enter")
    expect(page.locator("#inspector")).to_contain_text("<script>")
    expect(page.locator("#p1")).to_contain_text("<script>window.ran = 1</script>")
    assert page.locator(":is(#view, #inspector) :is(script, img, [href^=javascript])").count() == 0
    assert page.evaluate("window.ran") is None
    assert not [address for address in asked if "probe" in address]
