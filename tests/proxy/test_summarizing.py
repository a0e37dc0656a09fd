"""Summaries of the sessions that the proxy records."""

from importlib import import_module

import pytest
from django.apps import apps

from ctxgc.models import Exchange, Job, Session
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.policies import save_policy
from ctxgc.summaries.editing import override
from ctxgc.summaries.scheduled import sweep_sessions
from ctxgc.summaries.work import run_job
from tests.build import OPERATOR, add, assistant, rounds, sent, sent_text, summarize, user
from tests.processes import eventually
from tests.summaries.test_sweep import hours_pass

HISTORY = [user("Go."), *rounds(20)]


@pytest.fixture
def turn(ask, provider):
    """Sends a request, waits until it is recorded, and returns its session."""

    def turn(*messages, **options):
        count = Exchange.objects.count()
        assert ask(*messages, Session="k", **options).status_code == 200
        eventually(lambda: Exchange.objects.count() > count)
        return Session.objects.latest("created")

    return turn


def run_jobs():
    for id in Job.objects.filter(status="queued").values_list("id", flat=True):
        run_job(id)


@pytest.mark.parametrize("policy", ["tracing", "threshold", "rolling", "restart", "turns"])
def test_observe_mode_calls_no_model_and_still_shows_a_summary(turn, provider, policy):
    save_policy("turns", {"compression_turn": True})
    session = turn(*HISTORY, Mode="observe", Budget=3000, Policy=policy)
    run_jobs()
    before = sent(session)
    hours_pass()
    sweep_sessions()
    run_jobs()
    assert (provider.requests, sent(session)) == ([], before)
    assert set(session.summaries.values_list("source", flat=True)) == {"extractive"}


def test_a_job_from_before_observe_mode_calls_no_model(turn, provider):
    turn(*HISTORY, Budget=3000)
    turn(*HISTORY, assistant("ok"), user("More."), Mode="observe")
    run_jobs()
    assert provider.requests == []


def fork(turn, *start, **options):
    """Two lines go on from this start, and the one that comes back last gets a branch."""
    left, right = (*start, assistant("Left."), user("More.")), (*start, assistant("Right."))
    turn(*left, **options)
    turn(*right, user("Further."), **options)
    return turn(*left, assistant("ok"), user("On."), **options)


def test_a_branch_is_observed_too(turn):
    fork(turn, *HISTORY, Mode="observe")
    assert list(Session.objects.values_list("observed", flat=True)) == [True, True]


def test_a_session_in_collect_mode_is_compressed_when_idle(turn, provider):
    session = turn(*HISTORY, Budget=8000, Policy="threshold")
    hours_pass()
    sweep_sessions()
    run_jobs()
    assert "Reply 1." in sent_text(session)


def test_an_operator_can_still_ask_for_a_models_summary_of_an_observed_session(turn, provider):
    session = turn(*HISTORY, Mode="observe")
    summarize(session)
    assert session.summary.source == "model"


@pytest.fixture
def handwritten(turn):
    """Its summary is by hand, and covers part 46, which has been edited since."""
    session = turn(*HISTORY, Policy="threshold")
    summarize(session)
    override(session.id, "Mine.", OPERATOR)
    edit_part(session.id, 46, "Corrected.", OPERATOR)
    return session


def test_a_branch_keeps_a_hand_written_summary_through_an_edit(turn, handwritten):
    branch = fork(turn, *HISTORY)
    edit_part(branch.id, 4, "Corrected.", OPERATOR)
    assert branch.parent == handwritten
    assert "Mine." in sent_text(branch)
    assert branch.parts.get(number=46).coverage == "summary"


def test_a_branch_that_lacks_the_edited_part_does_not_get_the_summary(turn, handwritten):
    branch = fork(turn, *HISTORY[:29])
    assert branch.parent == handwritten
    assert "Mine." not in sent_text(branch)


def test_an_upgrade_finds_the_live_and_the_observed_among_stored_sessions(turn, new_session):
    proxied = turn(*HISTORY, Mode="observe")
    branch = fork(turn, *HISTORY, Mode="observe")
    imported, continued = new_session(user("Go.")), new_session(user("Go."))
    add(continued, assistant("ok"))
    Session.objects.filter(token=None).update(key="import:log")
    Session.objects.update(live=False)
    Session.objects.filter(id=branch.id).update(observed=False)
    import_module("ctxgc.migrations.0011_live_sessions").mark_sessions(apps, None)
    assert set(Session.objects.filter(live=False)) == {imported}
    assert set(Session.objects.filter(observed=True)) == {proxied, branch}
