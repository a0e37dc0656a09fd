from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from ctxgc.engine.values import Dialect
from ctxgc.formats.messages import read_messages
from ctxgc.jobs.schedules import DEFAULT_SCHEDULES
from ctxgc.models import Call, Exchange, ExpiredTotals, Job, Receipt, Session, Token
from ctxgc.ops import old_rows, tasks
from ctxgc.ops.totals import read_totals
from ctxgc.proxy.traffic import ObserveModeTotals, traffic_of
from ctxgc.sessions.append import append
from ctxgc.summaries.versions import SummarizerUsage, summarizer_usage
from tests.build import user
from tests.purge.scanning import purge_session


def ago(days):
    return timezone.now() - timedelta(days=days)


@pytest.fixture
def session(new_session):
    session = new_session(user("Go."))
    session.observed = True
    return session


@pytest.fixture
def exchange(new_token):
    new_token()

    def make(session, days, **columns):
        usual = {"observed": True, "status": 200, "history_tokens": 100, "payload_tokens": 30}
        return Exchange.objects.create(
            token=Token.objects.get(), session=session, time=ago(days), **usual | columns
        )

    return make


def job(session, days, status=Job.Status.DONE, **columns):
    finished = None if status == Job.Status.RUNNING else ago(days)
    return session.jobs.create(last_part=1, status=status, finished=finished, **columns)


def call(job, days, cost=None):
    return Call.objects.create(job=job, time=ago(days), input_tokens=50, output_tokens=5, cost=cost)


def test_it_is_scheduled():
    assert tasks.delete_old_rows.name in DEFAULT_SCHEDULES


def test_old_requests_go_in_batches_and_the_totals_stay(
    session, new_session, exchange, monkeypatch
):
    monkeypatch.setattr(old_rows, "DELETE_BATCH_SIZE", 2)
    other = new_session(user("Another."))
    other.observed = True
    for each in (session, other, None, session, session):
        exchange(each, 31)
    exchange(session, 31, status=429)
    exchange(session, 31, observed=False)
    recent, totals = exchange(session, 29), read_totals(Session.objects.all())
    left = []
    while old_rows.delete_old_rows():
        left.append(Exchange.objects.count())
        assert traffic_of(session).observation == ObserveModeTotals(4, 400, 120)
        assert traffic_of(other).observation == ObserveModeTotals(1, 100, 30)
    assert left == [6, 4, 2, 1]
    assert (Exchange.objects.get(), read_totals(Session.objects.all())) == (recent, totals)


def test_old_calls_and_jobs_go_and_their_usage_stays(session):
    old = job(session, 40)
    call(old, 40, 0.25), call(old, 40), call(None, 40, 9)
    jobs = [job(session, 29), job(session, 1)]
    recent = call(jobs[0], 29, 0.5)
    tasks.delete_old_rows()
    assert (Call.objects.get(), list(session.jobs.order_by("id"))) == (recent, jobs)
    assert summarizer_usage(session) == SummarizerUsage(3, 150, 15, 0.75, 2)


def test_the_newest_job_of_each_kind_stays_and_so_do_an_active_jobs_calls(session):
    job(session, 50)
    failed = job(session, 40, Job.Status.FAILED, kind=Job.Kind.COMPRESSION)
    running = job(session, 40, Job.Status.RUNNING)
    call(failed, 40)
    needed = call(running, 40)
    tasks.delete_old_rows()
    assert (Call.objects.get(), list(session.jobs.order_by("id"))) == (needed, [failed, running])


def test_a_job_stays_while_a_call_that_was_answered_late_refers_to_it(session):
    call(job(session, 31, Job.Status.CANCELLED), 29)
    job(session, 1)
    tasks.delete_old_rows()
    assert summarizer_usage(session).calls == 1


@pytest.mark.parametrize(("days", "ids"), [(29, [2]), (31, [3])])
def test_an_idempotency_key_holds_for_thirty_days(session, days, ids):
    messages = read_messages([user("Again.")], Dialect.OPENAI)
    append(session.id, messages, "once")
    Receipt.objects.update(time=F("time") - timedelta(days=days))
    tasks.delete_old_rows()
    assert append(session.id, messages, "once") == ids


def test_a_session_that_is_being_purged_is_left_to_the_purge(session, exchange):
    exchange(session, 31)
    Session.objects.update(purging=True)
    assert not old_rows.delete_old_rows()


def test_a_purge_takes_the_totals_too(session, exchange):
    exchange(session, 31)
    tasks.delete_old_rows()
    assert ExpiredTotals.objects.exists()
    purge_session(session)
    assert not ExpiredTotals.objects.exists()
