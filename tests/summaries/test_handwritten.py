"""A summary that a person wrote can't be made again, so nothing withdraws it."""

import pytest

from ctxgc.engine.values import State
from ctxgc.errors import Refused
from ctxgc.models.part_status import ActorKind
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from ctxgc.summaries.editing import override, revert
from ctxgc.summaries.queries import active_job, changed_since_written
from ctxgc.summaries.scheduled import sweep_sessions
from tests.build import OPERATOR, add, part, rounds, sent_text, summarize, user, work
from tests.scripted import error
from tests.summaries.test_sweep import hours_pass
from tests.web.pages import words

MINE = "We chose the blue design."


@pytest.fixture(params=["threshold", "tracing"])
def session(new_session, provider, request):
    """Version 2 is by hand, and covers parts 2 to 46. Part 25 is in message 17."""
    session = new_session(user("Go."), *rounds(20), policy=request.param)
    summarize(session)
    override(session.id, MINE, OPERATOR)
    return session


def edit(session, number=25):
    return edit_part(session.id, number, "Corrected.", OPERATOR)


def prune(session):
    return set_state(session.id, State.PRUNED, OPERATOR, part_ids=[25])


@pytest.mark.parametrize("change", [edit, prune])
def test_it_outlasts_a_change_to_a_part_that_it_covers(session, provider, change):
    assert change(session).concessions == ["HANDWRITTEN"]
    hours_pass()
    sweep_sessions()
    assert active_job(session) is None
    assert MINE in sent_text(session)
    assert summarize(session).status == "done"
    assert (session.summary.text, len(provider.requests)) == (MINE, 1)


def test_the_console_names_the_changed_message_until_the_summary_is_edited(session, admin_client):
    edit(session)
    assert "The summary was kept" in words(admin_client.get(f"/sessions/{session.id}/"))
    tab = f"/sessions/{session.id}/summary/"
    assert "Message 17 was edited or pruned after" in words(admin_client.get(tab))
    override(session.id, "We chose the red design.", OPERATOR)
    assert "edited or pruned" not in words(admin_client.get(tab))


@pytest.mark.parametrize("change", [edit, prune])
def test_undoing_the_change_ends_the_warning(session, change):
    change(session)
    session.refresh_from_db()
    assert 17 in changed_since_written(session.summary)
    undo(session.id, OPERATOR)
    assert changed_since_written(session.summary) == []
    assert MINE in sent_text(session)


def test_a_change_to_a_part_that_it_does_not_cover_brings_no_warning(session):
    assert edit(session, 61).concessions == []


def test_a_models_later_version_falls_back_on_it(session, provider):
    edit(session)
    add(session, *rounds(10, start=20))
    summarize(session)
    edit(session, 61)
    assert MINE in sent_text(session)
    assert part(session, 25).coverage == "summary"
    work(session)
    assert MINE in provider.prompts[-1]


def test_it_stands_after_a_rebuild_that_fails_and_gives_way_to_one_that_works(session, provider):
    edit(session)
    provider.script = [error(401, "Bad key")]
    summarize(session, rebuild=True)
    assert (session.summary.text, part(session, 25).coverage) == (MINE, "summary")
    summarize(session, rebuild=True)
    assert "Corrected." in provider.prompts[-1]
    assert MINE not in sent_text(session)


def test_an_agent_cannot_go_back_to_it_after_a_prune(session):
    prune(session)
    override(session.id, "Without that.", OPERATOR)
    with pytest.raises(Refused, match="pruned or edited"):
        revert(session.id, 2, Actor("bot", ActorKind.AGENT))
