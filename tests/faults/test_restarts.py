"""Redis and PostgreSQL go away under traffic, and come back. No process of ours is restarted."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import httpx2
import pytest
from celery import Celery
from django.db import connection
from django.utils import timezone
from django_celery_beat.models import IntervalSchedule, PeriodicTask

from ctxgc.django_internals.postgresql import base
from ctxgc.jobs.leases import RESEND_AFTER
from ctxgc.models import Heartbeat, Job
from tests.build import rounds, summarize, user
from tests.faults.agents import PROXY, check_data
from tests.processes import eventually


@pytest.fixture
def server(redis, upstream, installation):
    """With a worker, and a scheduler that is hurried."""
    installation.settings |= {"CTXGC_REDIS_URL": redis.url, "CTXGC_OPENAI_UPSTREAM": upstream.url}
    often = IntervalSchedule.objects.get(periodictask__task="ctxgc.recover_jobs")
    IntervalSchedule.objects.filter(id=often.id).update(every=1)
    PeriodicTask.objects.create(name="Sooner", task="ctxgc.heartbeat", interval=often)
    installation.start_worker()
    installation.start("beat")
    server = installation.serve()
    wait_for_a_heartbeat()
    return server


@pytest.fixture
def fleet(server, new_token, fleet_at):
    return fleet_at(server.url, new_token(), writers=2, proxied=1)


@pytest.fixture
def queue_a_summary(server, new_token, fleet_at):
    def queue():
        writer = fleet_at(server.url, new_token(), writers=0).writer
        writer.append(*rounds(20))
        return Job.objects.filter(session=writer.session.id).earliest("id")

    return queue


def wait_for_a_heartbeat():
    """It takes the scheduler, the broker, the worker and the database."""
    eventually(Heartbeat.objects.filter(seen__gt=timezone.now()).exists, 120)


def wait_until_done(job):
    def done():
        now = timezone.now()  # in place of the wait for a message that Redis has lost
        Job.objects.filter(sent__lt=now - timedelta(seconds=1)).update(sent=now - RESEND_AFTER)
        return Job.objects.filter(id=job.id, status="done").exists()

    eventually(done, 120)


def test_agents_work_on_without_redis_and_their_jobs_run_once_it_is_back(
    fleet, redis, queue_a_summary
):
    with Celery(broker=redis.url, set_as_current=False) as sender:  # one that the worker will hold
        sender.send_task("ctxgc.heartbeat", queue="ctxgc", countdown=3_600)
    wait_for_a_heartbeat()
    with fleet.working():
        redis.crash()
    refused = queue_a_summary()
    assert refused.status == "queued"
    redis.start()
    wait_until_done(refused)

    with fleet.working():
        redis.freeze()
        unheard = queue_a_summary()
    assert unheard.status == "queued"
    redis.crash()  # with whatever it had been sent
    redis.start()
    wait_until_done(unheard)
    fleet.check()
    check_data()


def test_a_database_that_is_down_is_a_503_and_all_goes_on_once_it_is_back(
    postgresql, server, fleet, upstream, queue_a_summary
):
    http, asked = fleet.http, {"model": "m", "messages": [user("While it is down.")]}
    with httpx2.Client(base_url=server.url, timeout=120) as browser:
        browser.get(server.link)
        with fleet.working():
            postgresql.restart()
        with fleet.working():
            postgresql.crash()
            api = http.get(f"/api/v1/sessions/{fleet.session.id}/context")
            proxy, mcp = http.post(PROXY, json=asked), http.post("/mcp")
            page, fragment = browser.get("/"), browser.get("/", headers={"HX-Request": "true"})
            health = http.get("/healthz")
            postgresql.start()
    connection.close()

    for answer in (api, proxy, mcp, page, fragment):
        assert (answer.status_code, answer.headers.get("Retry-After")) == (503, "2")
        assert "t be reached" in answer.text
    assert api.json()["error"]["code"] == "unavailable"
    assert proxy.json()["type"] == "error"
    assert asked not in upstream.requests  # with no token checked, it would be open to anyone
    assert (health.status_code, health.json()["down"]) == (503, ["database"])
    wait_for_a_heartbeat()
    wait_until_done(queue_a_summary())
    fleet.check()
    check_data()


def test_a_reply_that_was_paid_for_outlives_a_restart_of_the_database(
    postgresql, transactional_db, new_session, provider
):
    provider.script = [lambda request: postgresql.restart() or provider.default(request)]
    job = summarize(new_session(user("Go."), *rounds(12)))
    assert (job.status, len(provider.requests), job.calls.count()) == ("done", 1, 1)


def test_a_connection_that_has_hung_is_replaced(postgresql, transactional_db, monkeypatch):
    def backend():
        with closing(connection), connection.cursor() as cursor:
            return cursor.execute("SELECT pg_backend_pid()").fetchone()[0]

    monkeypatch.setattr(base, "CHECK_SECONDS", 0.5)
    connection.close()
    connection.close_pool()  # so that the one that hangs is the next in line
    os.kill(hung := backend(), signal.SIGSTOP)
    with ThreadPoolExecutor(1) as thread:
        try:
            assert thread.submit(backend).result(60) != hung
        finally:
            os.kill(hung, signal.SIGCONT)
