import re

import pytest
from django.test import Client

from ctxgc.web.middleware import SESSION_CHANGED_EVENT
from tests.build import fates, part
from tests.web.pages import HTMX, first_with, ids, url, words


def post(client, session, action, **data):
    return client.post(url(session, f"{action}/"), data, headers=HTMX)


def changes(client, session, page):
    rows, stamps = zip(*re.findall(r'id="row-(\d+)" data-stamp="(\w+)"', page.text), strict=True)
    return client.get(url(session, "changes/"), {"row": rows, "stamp": stamps})


def test_pinning_a_collected_part_returns_it_to_the_payload(console, collected):
    gone = first_with(collected, "collected")
    assert gone.number not in ids(console.get(url(collected, "payload/")), "p")
    response = post(console, collected, "state", state="PINNED", part=gone.number)
    assert f"Pinned part {gone.number}." in words(response)
    assert SESSION_CHANGED_EVENT in response["HX-Trigger"]
    assert {gone.number, gone.group} <= {*ids(console.get(url(collected, "payload/")), "p")}


def test_a_message_is_pruned_and_released_whole(console, small):
    post(console, small, "state", state="PRUNED", message=3)
    assert [part(small, n).state for n in (3, 4, 5)] == ["PRUNED"] * 3
    assert "Pruned by admin" in words(console.get(url(small)))
    post(console, small, "state", state="AUTO", message=3)
    assert set(fates(small).values()) == {"live"}


def test_changes_are_the_figures_and_the_rows_that_differ_from_the_page(console, small):
    page = console.get(url(small))
    assert ids(changes(console, small, page), "p") == []
    post(console, small, "state", state="PINNED", part=5)
    response = changes(console, small, page)
    assert ids(response, "p") == [4, 5]
    assert words(response).count("Pinned by admin") == 2
    assert 'id="budget"' in response.text


def test_changes_leave_out_what_is_not_on_screen(console, small):
    page = console.get(url(small, "?from=5"))
    post(console, small, "state", state="PINNED", part=5)
    assert ids(changes(console, small, page), "p") == []


def test_a_range_has_its_state_set_in_one_run(console, collected):
    response = post(console, collected, "range/state", state="PRUNED", first=70, last=5)
    assert "Pruned messages 5 to 70." in words(response)
    pruned = collected.parts.filter(state="PRUNED").values_list("message__number", flat=True)
    assert set(pruned) == set(range(5, 71))
    assert collected.runs.filter(kind="state").count() == 1


@pytest.mark.parametrize(("query", "pruned"), [("role=tool", [4, 5]), ("state=PINNED", [])])
def test_a_range_under_a_filter_spares_what_the_filter_hides(console, small, query, pruned):
    data = {"state": "PRUNED", "first": 1, "last": 3}
    assert console.post(url(small, f"range/state/?{query}"), data, headers=HTMX).status_code == 200
    assert sorted(p.number for p in small.parts.filter(state="PRUNED")) == pruned


def test_a_range_under_a_filter_takes_a_result_whose_call_is_before_it(console, small):
    console.post(url(small, "range/state/?role=tool"), {"state": "PINNED", "first": 4, "last": 4})
    assert sorted(p.number for p in small.parts.filter(state="PINNED")) == [4, 5]


def test_a_range_is_summarized(console, small):
    assert "Summarizing messages 3 to 4" in words(
        post(console, small, "range/summary", first=3, last=4)
    )
    assert small.jobs.values_list("first_part", "last_part").get() == (3, 5)


@pytest.mark.parametrize("action", ["range/state", "range/summary"])
@pytest.mark.parametrize(
    ("ends", "cause"),
    [
        ({"first": 1, "last": 999_999_999}, "its messages are 1 to 6"),
        ({"first": 0, "last": 2}, "no message 0"),
        ({"first": 1}, "needs a first and a last"),
    ],
)
def test_a_bad_range_is_refused(console, small, action, ends, cause):
    assert cause in post(console, small, action, state="PINNED", **ends).text
    assert not small.runs.exists()


@pytest.mark.parametrize(("text", "stored"), [("3", 3), ("0", 0), ("-1", -1), ("", None)])
def test_a_part_and_its_call_get_a_max_depth_of_their_own(console, small, text, stored):
    post(console, small, "parts/5/depth", max_depth=9)
    assert post(console, small, "parts/5/depth", max_depth=text).status_code == 200
    assert part(small, 4).max_depth == part(small, 5).max_depth == stored


@pytest.mark.parametrize("text", ["-2", "deep", "1000001"])
def test_a_bad_max_depth_is_refused(console, small, text):
    assert post(console, small, "parts/5/depth", max_depth=text).status_code == 400


def test_a_plain_form_leads_back_to_its_part_with_a_notice(console, small):
    response = console.post(url(small, "state/"), {"state": "PINNED", "part": 5}, follow=True)
    assert response.redirect_chain[-1][0] == url(small, "?from=3#p5")
    assert "Pinned part 5." in words(response)


def test_undo_goes_over_budget_and_collect_now_mends_it(console, collected):
    assert "Undid run 1." in words(post(console, collected, "undo", run=1))
    assert "over budget because a run was undone" in words(console.get(url(collected)))
    assert "Collected." in words(post(console, collected, "collect"))
    assert "over budget because" not in words(console.get(url(collected)))


def test_over_budget_the_page_offers_a_budget_that_keeps_everything(console, collected):
    assert 'name="budget"' not in console.get(url(collected)).text
    post(console, collected, "undo", run=1)
    offered = re.search(r'name="budget"[^>]* value="(\d+)"', console.get(url(collected)).text)[1]
    assert "The budget is now" in words(post(console, collected, "budget", budget=offered))
    assert "over budget because" not in words(console.get(url(collected)))
    assert set(fates(collected).values()) == {"live"}


def test_collect_now_says_when_there_is_nothing_to_do(console, small):
    assert "Nothing to collect" in words(post(console, small, "collect"))


def test_undo_from_a_stale_page_is_refused_and_the_page_catches_up(console, collected):
    post(console, collected, "state", state="PINNED", part=2)
    response = post(console, collected, "undo", run=1)
    assert response.status_code == 409
    assert response.text == "Run 1 is no longer the newest; run 2 is."
    assert SESSION_CHANGED_EVENT in response["HX-Trigger"]


@pytest.mark.parametrize(
    ("data", "status", "cause"),
    [
        ({"state": "PINNED", "part": 99}, 404, "The session has no part 99"),
        ({"state": "PINNED", "part": "x"}, 400, "must be a whole number"),
        ({"state": "PINNED"}, 400, "Name at least one"),
        ({"state": "GONE", "part": 1}, 400, '"state" must be one of'),
    ],
)
def test_a_refusal_is_plain_text_for_htmx_and_a_page_otherwise(console, small, data, status, cause):
    response = post(console, small, "state", **data)
    assert response["Content-Type"].startswith("text/plain")
    page = console.post(url(small, "state/"), data)
    assert response.status_code == page.status_code == status
    assert cause in response.text
    assert cause in words(page)


@pytest.mark.parametrize(
    "action",
    ["state", "range/state", "range/summary", "parts/5/depth", "collect", "undo", "budget"],
)
def test_a_viewer_cannot_write(viewer, collected, action):
    data = {"state": "PINNED", "part": 5}
    assert post(viewer, collected, action, **data).status_code == 403
    assert viewer.post(url(collected, f"{action}/"), data).status_code == 403
    assert collected.runs.count() == 1


@pytest.mark.parametrize("rest", ["", "payload/", "log/", "parts/5/story/"])
def test_a_viewer_sees_no_write_controls(viewer, collected, rest):
    response = viewer.get(url(collected, rest))
    assert response.status_code == 200
    assert "hx-post" not in response.text


def test_a_write_needs_a_post_with_its_token(owner, small):
    strict = Client(enforce_csrf_checks=True)
    strict.force_login(owner)
    assert strict.get(url(small, "collect/")).status_code == 405
    assert "That form has expired" in words(strict.post(url(small, "collect/")))
