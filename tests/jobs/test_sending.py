import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from django.db import connection
from kombu import Connection
from redis import Redis

from ctxgc import apps
from ctxgc.jobs.app import app
from ctxgc.jobs.sending import send_jobs
from ctxgc.jobs.signals import work_queued
from tests.build import add, rounds, user
from tests.processes import eventually


def test_a_job_is_announced_only_after_its_append_has_committed(
    new_session, django_capture_on_commit_callbacks
):
    heard = []

    def listen(**_):
        heard.append(True)

    work_queued.connect(listen)
    session = new_session(user("Go."), policy="threshold", trigger_tokens=1000)
    with django_capture_on_commit_callbacks(execute=True):
        add(session, *rounds(12))
        assert not heard
    assert heard == [True]


def test_with_the_broker_down_the_job_waits_to_be_sent(new_session, monkeypatch):
    session = new_session(user("Go."), *rounds(12), policy="threshold", trigger_tokens=1000)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"redis://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr(app, "connection_for_write", lambda: Connection(url))
        send_jobs()
    assert list(session.jobs.values_list("status", "sent")) == [("queued", None)]


def test_an_append_does_not_wait_for_a_broker_that_hangs(
    transactional_db, new_session, redis, monkeypatch
):
    session = new_session(user("Go."), policy="threshold", trigger_tokens=1000)
    monkeypatch.setattr(app, "connection_for_write", lambda: Connection(redis.url))  # no timeout

    def append():
        with closing(connection):
            return add(session, *rounds(12))

    work_queued.connect(apps._send_soon)
    redis.freeze()
    with ThreadPoolExecutor(1) as thread:
        try:
            assert thread.submit(append).result(60)
        finally:
            redis.thaw()
            work_queued.disconnect(apps._send_soon)
    with Redis.from_url(redis.url) as broker:
        assert eventually(lambda: broker.llen("ctxgc")) == 1
