import hashlib
import hmac
import json

import pytest

from ctxgc.ops import webhook
from ctxgc.sessions.collect import collect
from tests.build import OPERATOR, system, user
from tests.scripted import HANG_UP, Provider


@pytest.fixture
def hook(settings):
    with Provider() as hook:
        settings.WEBHOOK_URL = f"{hook.url}/T0PSECRETPATH"
        hook.default = (200, {})
        yield hook


@pytest.fixture
def too_big(new_session):
    return lambda: new_session(system("word " * 500), user("Hi"), budget=100, title="Private")


def events(request):
    return [(event["status"], event["problem"], event["session"]) for event in request["events"]]


def test_a_problem_is_told_once_and_so_is_its_end(hook, too_big):
    session = too_big()
    webhook.notify()
    webhook.notify()
    collect(session.id, OPERATOR, budget=5_000)
    webhook.notify()
    webhook.notify()
    assert [events(request) for request in hook.requests] == [
        [("raised", "cannot_fit", session.id)],
        [("resolved", "cannot_fit", session.id)],
    ]
    assert "Release some pins" in hook.requests[0]["text"]
    assert "Private" not in json.dumps(hook.requests)


@pytest.mark.parametrize("failure", [(500, {}), (307, {}, {"Location": "/v1/other"}), HANG_UP])
def test_what_was_not_accepted_is_sent_again_and_the_url_is_not_logged(
    hook, too_big, failure, caplog
):
    too_big()
    hook.script = [failure]
    for _ in range(3):
        webhook.notify()
    first, second = hook.requests
    assert events(first) == events(second)
    assert set(hook.paths) == {"/v1/T0PSECRETPATH"}
    assert "CTXGC_WEBHOOK_URL did not take" in caplog.text
    assert "T0PSECRETPATH" not in caplog.text


def test_the_body_is_signed_if_there_is_a_secret(hook, too_big, settings):
    settings.WEBHOOK_SECRET = "hush"
    too_big()
    webhook.notify()
    digest = hmac.new(b"hush", json.dumps(hook.requests[0]).encode(), hashlib.sha256).hexdigest()
    assert hook.headers[0]["X-Ctxgc-Signature"] == f"sha256={digest}"


def test_many_problems_are_told_in_several_requests(hook, too_big, monkeypatch):
    monkeypatch.setattr(webhook, "MAX_EVENTS", 2)
    ids = {too_big().id for _ in range(3)}
    for _ in range(3):
        webhook.notify()
    assert [len(request["events"]) for request in hook.requests] == [2, 1]
    assert {id for request in hook.requests for *_, id in events(request)} == ids


def test_with_no_url_nothing_is_done(too_big, django_assert_num_queries):
    too_big()
    with django_assert_num_queries(0):
        webhook.notify()
