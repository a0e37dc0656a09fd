import pytest

from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.undo import undo
from ctxgc.web.views import part_details
from tests.build import OPERATOR, summarize
from tests.web.pages import HTMX, first_with, queries, url, words


def told(client, session, number):
    return words(client.get(url(session, f"parts/{number}/story/"), headers=HTMX))


def test_a_story_has_every_run_with_its_actor_and_reason(console, collected):
    part = first_with(collected, "collected")
    pin = {"state": "PINNED", "part": part.number, "note": "Needed for the <b>audit</b>"}
    console.post(url(collected, "state/"), pin)
    assert "Pinned by admin Needed for the <b>audit</b>" in told(console, collected, part.number)
    undo(collected.id, OPERATOR)
    said = told(console, collected, part.number).partition("Story")[2]
    expected = [
        "Appended",
        "Live → Collected",
        part.placement.reason.explain(part.fate),
        "Run 1 by collector: collection",
        "Pinned Collected → Live",
        "Run 2 by admin: state change. Undone by run 3",
        "Run 3 by dana: undid run 2",
    ]
    places = [said.index(text) for text in expected]
    assert places == sorted(places)


def test_a_story_has_the_text_that_an_edit_replaced_and_the_json_as_received(console, small):
    edit_part(small.id, 2, "Mend it.", OPERATOR)
    assert "The text until then Fix it." in told(console, small, 2)
    assert '"Fix it."' in told(console, small, 2)


def test_a_story_names_the_summary_that_covers_the_part(console, collected):
    part = first_with(collected, "collected")
    summarize(collected)
    said = told(console, collected, part.number)
    assert f"Summary version {part.spans.get().summary.number}" in said
    assert f"In the newest Characters 0 to {len(part.text):,}" in said


def test_a_long_story_is_cut_to_its_newest_runs(console, small, monkeypatch):
    monkeypatch.setattr(part_details, "MAX_EVENTS", 2)
    edit_part(small.id, 2, "First", OPERATOR)
    few = queries(console, url(small, "parts/2/story/"))
    for text in ("Second", "Third"):
        edit_part(small.id, 2, text, OPERATOR)
    said = told(console, small, 2)
    assert ("Older runs" in said, "Run 1 " in said, "Run 3 " in said) == (True, False, True)
    assert queries(console, url(small, "parts/2/story/")) == few


@pytest.mark.parametrize("number", [0, 99, 10**30])
def test_a_part_that_the_session_lacks_has_no_story(console, small, number):
    for rest in ("", "story/"):
        assert console.get(url(small, f"parts/{number}/{rest}")).status_code == 404
