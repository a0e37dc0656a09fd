"""What happens while the summarizer is at work."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from django.db import connection
from django.utils import timezone

from ctxgc.engine.values import State
from ctxgc.errors import NotFound
from ctxgc.models import Call, Endpoint, Job
from ctxgc.purge.requests import purge_sessions
from ctxgc.purge.work import run_purge
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.state import set_state
from ctxgc.summaries.editing import override
from ctxgc.summaries.jobs import cancel, request_summary
from ctxgc.summaries.work import run_and_wait, run_job
from tests.build import OPERATOR, add, filler, rounds, sent, sent_text, user
from tests.processes import eventually


@pytest.fixture
def session(transactional_db, new_session):
    return new_session(user("Go."), *rounds(12), policy="threshold")


@contextmanager
def mid_call(session, provider):
    """Within the block, a worker is waiting for the model's reply."""

    def work():
        try:
            run_job(job.id)
        finally:
            connection.close()

    provider.script = [provider.hold]
    job = request_summary(session.id, OPERATOR)
    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(work)
        eventually(lambda: provider.requests)
        try:
            yield job
        finally:
            provider.released.set()
        worker.result()
    job.refresh_from_db()
    session.refresh_from_db()


def test_a_message_and_a_pin_that_arrive_meanwhile_are_honoured(session, provider):
    with mid_call(session, provider):
        add(session, user("One more thing."))
        set_state(session.id, State.PINNED, OPERATOR, message_ids=[3])
    assert sent(session)[-1] == user("One more thing.")
    assert [filler(200, n) in sent_text(session) for n in (0, 1)] == [True, False]
    assert "Reply 1." in sent_text(session)


@pytest.mark.parametrize("change", ["prune", "edit"])
def test_a_reply_made_from_what_has_since_changed_is_thrown_away(session, provider, change):
    with mid_call(session, provider):
        if change == "prune":
            set_state(session.id, State.PRUNED, OPERATOR, part_ids=[4])
        else:
            edit_part(session.id, 4, "Corrected.", OPERATOR)
    assert "Reply 2." in session.summaries.get().text
    assert filler(200, 0) not in provider.prompts[1]


def test_a_second_worker_and_a_second_request_do_not_start_a_second_run(session, provider):
    with mid_call(session, provider) as job:
        run_job(job.id)
        assert request_summary(session.id, OPERATOR) == job
    assert (job.status, len(provider.requests)) == ("done", 1)


def test_a_cancelled_job_commits_nothing_more(session, provider):
    with mid_call(session, provider) as job:
        cancel(session.id, OPERATOR)
    assert (job.status, session.summary) == ("cancelled", None)


def test_a_summary_written_by_hand_meanwhile_is_not_overwritten(session, provider):
    with mid_call(session, provider):
        override(session.id, "Mine.", OPERATOR)
    assert session.summaries.get().text == "Mine."


def test_a_worker_whose_lease_has_passed_to_another_commits_nothing(session, provider):
    with mid_call(session, provider) as job:
        session.jobs.update(lease="lapsed", lease_until=timezone.now())
        run_job(job.id)
    assert job.status == "done"
    assert "Reply 2." in session.summaries.get().text


def test_parallel_jobs_stay_within_the_daily_cap(transactional_db, new_session, provider):
    def work(job):
        with closing(connection):
            run_job(job.id)

    Endpoint.objects.create(
        name="own", url=provider.url, input_price=40, output_price=1, daily_cap=0.3
    )
    sessions = [new_session(user("Go."), *rounds(14), endpoint="own") for _ in range(6)]
    jobs = [request_summary(session.id, OPERATOR) for session in sessions]
    provider.script = [provider.hold] * 6
    with ThreadPoolExecutor(6) as pool:
        workers = pool.map(work, jobs)
        try:
            eventually(lambda: len(provider.requests) + Job.objects.exclude(error="").count() == 6)
        finally:
            provider.released.set()
        list(workers)
    assert 0 < sum(call.cost for call in Call.objects.all()) <= 0.3
    assert Job.objects.filter(status="queued", error__contains="daily cap").count() >= 3


def test_whoever_waits_for_a_summary_is_told_that_its_session_is_gone(new_session):
    session = new_session(user("Go."), *rounds(2))
    job = request_summary(session.id, OPERATOR)
    run_purge(purge_sessions([session.id], OPERATOR))
    with pytest.raises(NotFound, match="no session has the id"):
        run_and_wait(job)
