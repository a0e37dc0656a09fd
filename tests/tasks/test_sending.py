import socket

from kombu import Connection

from ctxgc.actions.queueing import job_queued
from ctxgc.tasks.app import app
from ctxgc.tasks.summaries import send_jobs
from tests.build import add, rounds, user


def test_a_job_is_announced_only_after_its_append_has_committed(
    new_session, django_capture_on_commit_callbacks
):
    heard = []

    def listen(**_):
        heard.append(True)

    job_queued.connect(listen)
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
