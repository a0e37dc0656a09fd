import re
from html import unescape

import pytest

from ctxgc.engine.values import Dialect
from ctxgc.sessions.payload import next_payload
from tests.build import body, chat, user
from tests.web.pages import ids, url, words


def test_the_page_has_all_the_text_that_is_sent_and_no_other(console, collected):
    response = console.get(url(collected, "payload/"))
    later = response.context["page"].paginator.page_range[1:]
    pages = [response, *(console.get(url(collected, "payload/"), {"page": n}) for n in later)]
    html = "".join(page.text for page in pages)
    shown = unescape("".join(re.findall(r"<code>(.*?)</code>", html, re.DOTALL)))
    entries = next_payload(collected.id).payload.entries
    sent = "".join(piece.text for entry in entries for piece in entry.pieces)
    assert shown.replace("\n", "") == sent.replace("\n", "")
    assert "Ledger Written by ctxgc" in words(response)


def test_a_link_to_a_part_opens_the_page_that_has_it(console, new_session):
    session = new_session(user("Hi"), *chat(60, 3))
    assert 120 not in ids(console.get(url(session, "payload/")), "p")
    assert 120 in ids(console.get(url(session, "payload/?part=120")), "p")


@pytest.mark.parametrize("dialect", Dialect)
def test_the_json_is_the_payload(console, collected, dialect):
    response = console.get(url(collected, f"payload.json?format={dialect}"))
    assert response.json() == body(collected, dialect)


def test_an_unknown_format_is_refused(console, small):
    assert console.get(url(small, "payload.json?format=xml")).status_code == 400


def test_a_message_of_very_many_parts_is_paged_too(console, new_session):
    session = new_session(user([{"type": "text", "text": f"Line {n}."} for n in range(100)]))
    first, second = (ids(console.get(url(session, f"payload/?page={n}")), "p") for n in (1, 2))
    assert second
    assert [*first, *second] == list(range(1, 101))
