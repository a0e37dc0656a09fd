"""Which failures the Python client waits out."""

import pytest

from ctxgc import client
from tests.build import user
from tests.scripted import HANG_UP, Provider

DONE = 200, {"ids": [1], "id": "s", "content": "Done."}


def problem(status, **headers):
    return status, {"error": {"message": "Not now.", "field": None}}, headers


@pytest.fixture
def ctxgc():
    with Provider() as server, client.Client(server.url, "token") as connected:
        server.default, connected.server = DONE, server
        yield connected


@pytest.fixture
def session(ctxgc):
    return ctxgc.create_session()


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """Its clock moves only when it sleeps."""

    class Clock(list):
        sleep = list.append

        def monotonic(self):
            return sum(self)

    monkeypatch.setattr(client, "time", Clock())
    return client.time


def test_an_append_is_sent_again_under_one_key_and_no_sooner_than_asked(ctxgc, session, waits):
    ctxgc.server.script = [HANG_UP, problem(503, Retry_After="7"), (502, "Bad Gateway")]
    assert session.append(user("Go.")) == [1]
    assert len({headers["Idempotency-Key"] for headers in ctxgc.server.headers[1:]}) == 1
    assert [wait >= 7 for wait in waits] == [False, True, False]


def test_a_pin_is_sent_again(ctxgc, session):
    ctxgc.server.script = [HANG_UP]
    session.pin(1)
    assert len(ctxgc.server.requests) == 3


@pytest.mark.parametrize("failure", [HANG_UP, problem(503)])
def test_what_might_be_done_twice_is_not_sent_again(ctxgc, session, failure):
    ctxgc.server.script = [problem(429), failure]
    with pytest.raises(client.Error):
        ctxgc.create_session()
    assert len(ctxgc.server.requests) == 3


def test_it_gives_up_in_the_end_with_the_last_answer(ctxgc, session, waits):
    ctxgc.server.default = problem(503, Retry_After="2")
    with pytest.raises(client.Error, match="Not now") as raised:
        session.append(user("Go."))
    assert raised.value.status == 503
    assert 27 <= sum(waits) <= 30


def test_it_soon_gives_up_on_an_address_that_has_never_answered(ctxgc, waits):
    ctxgc.server.default = HANG_UP
    with pytest.raises(client.Error, match="can't be reached"):
        ctxgc.session("s").append(user("Go."))
    assert 0 < sum(waits) <= 1
