import pytest

from ctxgc.summaries.editing import override
from tests.build import OPERATOR, user
from tests.web.pages import HTMX, queries, url, words


def test_a_collected_result_says_why_and_can_be_restored(console, collected):
    page = console.get("/search/", {"q": "handler_3", "fate": "collected"})
    why = "older work that the agent has not used lately. Pin it to bring it back"
    assert f"Collected Run 1: {why} Restore and pin" in words(page)
    assert "<mark>handler_3</mark>" in page.text
    assert url(collected, "parts/14/") in page.text


def test_a_viewer_can_search_but_not_restore(viewer, collected):
    page = words(viewer.get("/search/?q=handler_3"))
    assert "Run 1" in page
    assert "Restore" not in page


def test_a_summary_links_to_its_version(console, small):
    override(small.id, "About tulips.", OPERATOR)
    assert url(small, "summary/1/") in console.get("/search/?q=tulip&in=summaries").text
    assert "Clear the filters" in words(console.get("/search/?q=tulip&in=history"))


def test_the_header_searches_the_session_and_the_page_can_widen_it(console, small, new_session):
    new_session(user("tulip"))
    assert f'name="session" value="{small.id}"' in console.get(url(small)).text
    page = console.get("/search/", {"q": "tulip", "session": small.id})
    assert "Search all sessions" in words(page)


def test_markup_in_a_query_or_a_result_stays_text(console, new_session):
    new_session(user('"><script>x\x00</script>'), title="<script>")
    page = console.get("/search/", {"q": '"><script>x\x00'})
    assert "<mark>&quot;&gt;&lt;script&gt;x␀</mark>" in page.text
    assert "<script>" not in page.text


def test_typing_gets_the_results_alone(console, small):
    page = console.get("/search/?q=fix", headers=HTMX | {"HX-Target": "results"})
    assert "1 result" in words(page)
    assert "<html" not in page.text


@pytest.mark.parametrize(
    ("asked", "status", "told"),
    [
        ("fate=gone", 400, "must be one of live"),
        ("page=x", 400, "whole number"),
        ("page=9", 200, "results end before this page"),
        ("session=nope", 404, "No session has the id"),
        ("tool=%00", 200, "Nothing matches"),
    ],
)
def test_bad_input_is_explained(console, small, asked, status, told):
    page = console.get(f"/search/?q=fix&{asked}")
    assert page.status_code == status
    assert told in words(page)


def test_more_results_take_no_more_queries(console, new_session):
    new_session(user("tulip"))
    few = queries(console, "/search/?q=tulip")
    for _ in range(3):
        new_session(*[user("tulip")] * 10)
    assert queries(console, "/search/?q=tulip") == few
    assert "21–31 of 31" in words(console.get("/search/?q=tulip&page=2"))
