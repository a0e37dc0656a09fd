"""Every way to prune many parts at once leaves the pins among them, and says how many."""

import io

import pytest
from django.core.management import call_command

from ctxgc.engine.values import State
from ctxgc.models import Session
from ctxgc.sessions.collect import collect
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, part, rounds, user
from tests.web.pages import HTMX, url, words

LEFT = "Left 2 pinned parts alone."


@pytest.fixture
def session(new_session, client, owner):
    """Messages 2 to 5 have parts 2 to 7. Call 3 and its result, part 4, are pinned."""
    client.force_login(owner)
    session = new_session(user("Go."), *rounds(3, 20))
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[4])
    return session


def with_state(session, state):
    return sorted(session.parts.filter(state=state).values_list("number", flat=True))


def assert_all_but_the_pins_are_pruned(session):
    assert (with_state(session, "PINNED"), with_state(session, "PRUNED")) == ([3, 4], [2, 5, 6, 7])


@pytest.mark.parametrize("query", ["", "?fate=live"])
def test_a_range_in_the_console(client, session, query):
    form = {"state": "PRUNED", "first": 2, "last": 5}
    assert LEFT in client.post(url(session, f"range/state/{query}"), form, headers=HTMX).text
    assert_all_but_the_pins_are_pruned(session)


@pytest.mark.parametrize(("model", "last"), [("message", 5), ("part", 7)])
def test_a_selection_in_the_admin(client, session, model, last):
    rows = getattr(session, f"{model}s").filter(number__range=(2, last))
    form = {"action": "prune", "_selected_action": [row.id for row in rows]}
    assert LEFT in words(client.post(f"/admin/ctxgc/{model}/", form, follow=True))
    assert_all_but_the_pins_are_pruned(session)


def test_several_messages_through_the_api(client, session, new_token):
    answer = client.post(
        f"/api/v1/sessions/{session.id}/state",
        {"state": "PRUNED", "message_ids": [2, 3, 4, 5]},
        content_type="application/json",
        headers={"Authorization": f"Bearer {new_token('operator')}"},
    )
    assert answer.json()["pins_left"] == 2
    assert_all_but_the_pins_are_pruned(session)


def test_several_messages_on_the_command_line(session):
    out = io.StringIO()
    call_command("state", session.id, "PRUNED", "--messages", "2", "3", "4", "5", stdout=out)
    assert LEFT in out.getvalue()
    assert_all_but_the_pins_are_pruned(session)


@pytest.mark.parametrize(
    "named", [{"part_ids": [4, 5]}, {"message_ids": [3]}, {"message_ids": [2, 4], "part_ids": [4]}]
)
def test_a_pin_that_is_named_is_pruned(session, named):
    set_state(session.id, State.PRUNED, OPERATOR, **named)
    assert part(session, 3).state == part(session, 4).state == "PRUNED"


def test_a_range_of_pins_alone_changes_nothing(client, session):
    before = Session.objects.values().get()
    form = {"state": "PRUNED", "first": 3, "last": 3}
    notice = client.post(url(session, "range/state/"), form, headers=HTMX).text
    assert f"Nothing to change in message 3. {LEFT}" in notice
    assert Session.objects.values().get() == before


def test_a_collect_that_does_nothing_is_no_write(session):
    before = Session.objects.values().get()
    assert collect(session.id, OPERATOR) is None
    assert Session.objects.values().get() == before
