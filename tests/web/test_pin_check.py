"""A pin that would take the payload over its budget shows the size first."""

import pytest

from ctxgc.models import Session
from ctxgc.sessions.payload import next_payload
from tests.build import filler, part, rounds, user
from tests.web.pages import HTMX, form_with, url, words


@pytest.fixture
def session(new_session):
    """Part 4, in message 3, is a collected result that is larger than the budget."""
    history = [user("Fix it."), *rounds(1), *rounds(8, 20, start=1)]
    history[2]["content"] = "See INV-20931.\n" + filler(3_000)
    return new_session(*history, budget=1_500, keep_last_n_messages=2, policy="threshold")


def pins(session):
    row = part(session, 4)
    in_admin = f"/admin/ctxgc/part/{row.id}/change/"
    return {
        "part": (url(session, "state/"), {"state": "PINNED", "part": 4}),
        "range": (
            url(session, "range/state/?role=tool"),
            {"state": "PINNED", "first": 1, "last": 3},
        ),
        "fact": (url(session, "runs/1/restore/"), {"fact": "INV-20931"}),
        "bulk": ("/admin/ctxgc/message/", {"action": "pin", "_selected_action": row.message_id}),
        "form": (in_admin, {"state": "PINNED", "text": row.text}),
    }


@pytest.mark.parametrize("way", ["part", "range", "fact", "bulk", "form"])
def test_the_size_comes_first_and_is_the_size_that_follows(console, session, way):
    address, data = pins(session)[way]
    question = console.post(address, data)
    assert Session.objects.get().version == session.version
    assert f'action="{address}"' in question.text
    done = console.post(address, form_with(question, "pin_anyway"), follow=True)
    size = next_payload(session.id).payload.tokens
    assert part(session, 4).state == "PINNED"
    assert f"{session.payload_tokens:,} to {size:,} tokens , in a budget of 1,500" in words(
        question
    )
    assert "That is over the budget of 1,500." in words(done)


def test_a_pin_that_adds_nothing_is_not_asked_about_but_is_no_plain_success(console, session):
    console.post(url(session, "state/"), {"state": "PINNED", "part": 4, "pin_anyway": 1})
    response = console.post(url(session, "state/"), {"state": "PINNED", "part": 1}, headers=HTMX)
    assert "Pinned part 1." in words(response)
    assert "notice failed" in response.text
