import pytest
from django.template.loader import render_to_string

from tests.web.pages import HTMX, url, words


@pytest.mark.parametrize("address", ["/", "/login/", "/nowhere/"])
def test_every_response_has_the_strict_policy_and_varies_with_htmx(console, address):
    response = console.get(address)
    assert "default-src 'none'" in response["Content-Security-Policy"]
    assert "unsafe" not in response["Content-Security-Policy"]
    assert "HX-Request" in response["Vary"]


@pytest.mark.parametrize(
    "rest", ["messages/0/", "parts/99/", "runs/9/", "parts/99/text/", f"messages/{10**30}/raw/"]
)
def test_what_a_session_lacks_is_not_found(console, small, rest):
    response = console.get(url(small, rest))
    assert response.status_code == 404
    assert "The session has no" in words(response)


@pytest.mark.parametrize("address", ["/nowhere/", "/sessions/snone/", "/sessions/%00/"])
def test_a_wrong_address_gets_the_designed_page(console, address):
    response = console.get(address)
    assert response.status_code == 404
    assert "There’s nothing here" in words(response)


@pytest.mark.parametrize("query", ["?from=0", "?from=999", "?before=1", "?before=999"])
def test_a_place_beyond_the_history_shows_the_nearest_page(console, small, query):
    assert console.get(url(small, query)).status_code == 200


def test_htmx_gets_a_whole_page_unless_it_asks_for_a_fragment(console, small):
    assert "<html" in console.get(url(small), headers=HTMX).text


def test_the_page_for_a_failure_needs_no_request_and_no_database():
    assert "Something went wrong" in render_to_string("500.html")
