"""Reading a payload, and the end of a reply, while another writer holds its locks."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest
from django.db import transaction

from ctxgc.engine.values import Dialect
from ctxgc.models import Exchange, Session, Token
from ctxgc.sessions.history import export_json
from ctxgc.sessions.resending.identity import lock_owner
from tests.build import assistant, user
from tests.processes import eventually
from tests.proxy.agents import Agent
from tests.proxy.conftest import PATHS
from tests.upstream import openai_says


@contextmanager
def everything_locked():
    with transaction.atomic():
        lock_owner(Token.objects.get())
        list(Session.objects.select_for_update(no_key=True))
        yield


def said():
    messages = export_json(Session.objects.get(), Dialect.OPENAI)["messages"]
    return [message["content"] for message in messages]


def test_a_payload_is_read_while_a_writer_holds_the_token(http, token):
    http.headers["Authorization"] = f"Bearer {token}"
    path = f"/api/v1/sessions/{http.post('/api/v1/sessions', json={}).json()['id']}/context"
    Token.objects.update(last_used=None)
    with everything_locked():
        assert http.get(path, timeout=20).status_code == 200
    assert Token.objects.get().last_used is None
    http.get(path)
    assert Token.objects.get().last_used


@pytest.fixture
def blocked_reply(http, upstream, monkeypatch):
    """A stream is read to its end while its reply can't be recorded."""
    monkeypatch.setattr("ctxgc.proxy.recording.MAX_LOCK_WAIT_SECONDS", 0.05)
    asked, locked = Event(), Event()

    def answer(request):
        asked.set()
        locked.wait(20)
        return openai_says(assistant("ok"))(request)

    upstream.default = answer
    body = {"model": "m", "messages": [user("Hi.")], "stream": True}
    with ThreadPoolExecutor(1) as threads:
        response = threads.submit(http.post, PATHS["openai"], json=body)
        assert asked.wait(20)
        with everything_locked():
            locked.set()
            assert response.result(20).text.endswith("data: [DONE]\n\n")
            assert said() == ["Hi."]


def test_a_stream_ends_at_once_and_its_reply_is_recorded_before_the_next_request(
    blocked_reply, ask
):
    ask(user("Hi."), assistant("ok"), user("More."))
    eventually(lambda: Exchange.objects.filter(fault="").count() == 2)
    assert said() == ["Hi.", "ok", "More.", "ok"]


def test_a_late_reply_that_another_process_took_from_the_next_request_is_not_stored_again(
    new_token,
):
    new_token()
    agent = Agent(Token.objects.get())
    first = agent.prepare([user("Hi.")])
    first.turn.recording.late = True
    agent.ask(assistant("Yes."), [user("Hi."), assistant("ok"), user("More.")])
    agent.answer(first, assistant("ok"))
    assert said()[1:] == ["Hi.", "ok", "More.", "Yes."]
    assert Session.objects.get().request_count == 2
