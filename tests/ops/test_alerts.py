from datetime import timedelta

import pytest
from django.utils import timezone

from ctxgc.jobs.heartbeats import delete_heartbeat, record_heartbeat
from ctxgc.ops.alerts import AlertKind, alerts, problems_by_session
from ctxgc.sessions.setup import Setup, configure
from ctxgc.sessions.undo import undo
from ctxgc.summaries.jobs import request_summary
from tests.build import OPERATOR, add, rounds, summarize, system, user
from tests.scripted import error


@pytest.fixture(autouse=True)
def worker(db):
    record_heartbeat("one")


def problems():
    return [alert.problem for alert in alerts()]


def test_a_worker_that_has_gone_is_missed():
    assert problems() == []
    delete_heartbeat("one")
    assert problems() == [AlertKind.WORKER_DOWN]


def test_sessions_that_do_not_fit_raise_alerts_until_they_are_archived(new_session):
    big = new_session(system("word " * 500), user("Hi"), budget=100)
    undo(new_session(user("Fix it."), *rounds(20), budget=2_000).id, OPERATOR)
    assert problems() == [AlertKind.CANNOT_FIT, AlertKind.OVER_BUDGET]
    configure(big.id, Setup(archived=True), OPERATOR)
    assert problems() == [AlertKind.OVER_BUDGET]


def test_a_failing_summary_has_its_cause_until_one_works(new_session, provider):
    session = new_session(user("Fix it."), *rounds(10))
    working, provider.default = provider.default, error(401, "Bad key")
    summarize(session)
    (alert,) = alerts()
    assert alert.problem is AlertKind.SUMMARY_FAILING
    assert "Bad key" in alert.cases[0].cause
    provider.default = working
    summarize(session)
    assert problems() == []


def test_a_job_is_stuck_when_it_is_long_overdue(new_session):
    session = new_session(user("Fix it."))
    request_summary(session.id, OPERATOR)
    assert problems() == []
    session.jobs.update(not_before=timezone.now() - timedelta(hours=1))
    assert problems() == [AlertKind.JOB_STUCK]
    session.jobs.update(status="running", lease_until=timezone.now())
    assert problems() == []


def test_collecting_at_every_turn_is_too_often_unless_it_is_expiry(new_session):
    tight = new_session(user("Fix it."), budget=700, keep_last_n_messages=2)
    expiring = new_session(user("Fix it."), expire=True, keep_last_n_messages=2)
    for n in range(20):
        for session in (tight, expiring):
            add(session, *rounds(1, start=n))
    assert expiring.run_count >= 10
    assert problems_by_session([tight.id, expiring.id]) == {
        tight.id: [AlertKind.COLLECTING_TOO_OFTEN],
        expiring.id: [],
    }
