import json

import pytest

from ctxgc.engine.values import Dialect
from ctxgc.models import Exchange, Session
from ctxgc.proxy import exchanges
from ctxgc.purge.text.finder import StringFinder
from ctxgc.purge.text.requests import screen_body
from tests.build import assistant, system, user
from tests.processes import eventually
from tests.proxy.conftest import PATHS
from tests.purge.scanning import (
    KEY,
    SECRET,
    columns_with,
    encoded,
    purge_session,
    purge_string,
    runs_of,
)
from tests.purge.test_strings import answer, text, thinking, use
from tests.scripted import error


def test_the_model_gets_no_purged_string_and_a_purged_session_is_only_passed_on(ask, upstream):
    history = [user(SECRET), assistant("ok"), user("More.")]
    ask(*history[:1])
    eventually(Exchange.objects.exists)
    purge_string()
    ask(*history)
    assert upstream.requests[-1]["messages"] == [user("[purged]"), *history[1:]]
    eventually(lambda: Exchange.objects.count() == 2)

    purge_session(Session.objects.get())
    history += [assistant("ok"), user("Still there?")]
    assert ask(*history).status_code == 200
    assert upstream.requests[-1]["messages"] == [user("[purged]"), *history[1:]]
    eventually(Exchange.objects.exists)
    assert "was purged" in Exchange.objects.get().fault
    assert not Session.objects.exists()


def test_purging_an_unanswered_session_keeps_out_no_other_with_system_text(ask, upstream):
    upstream.script = [error(500, "Oops")]
    ask(system("Be kind."), user("One."))
    purge_session(Session.objects.get())
    ask(system("Be kind."), user("Two."))
    assert Session.objects.get().title == "Two."


COUNT = "/proxy/anthropic/v1/messages/count_tokens"
LEAKY = {
    "model": "m",
    "messages": [user(f"Use {KEY}, {KEY[9:33]} or {' '.join(encoded(KEY))}")],
    "tools": [{"name": "deploy", "description": f"With {KEY}", "input_schema": {"type": "object"}}],
    "metadata": {"user_id": KEY},
}


def leaks(upstream):
    said = json.dumps(upstream.requests)
    return [run for run in runs_of(KEY, *encoded(KEY)) if run in said]


@pytest.mark.parametrize("way", ["collect", "observe", "uncollected", "count"])
@pytest.mark.parametrize("everywhere", [True, False])
def test_no_request_forwards_a_purged_string(http, upstream, monkeypatch, way, everywhere):
    headers = {"X-Ctxgc-Mode": "observe"} if way == "observe" else {}
    http.post(PATHS["anthropic"], json=LEAKY, headers=headers)
    assert leaks(upstream)
    purge_string(KEY, None if everywhere else Session.objects.get())
    upstream.requests.clear()
    if way == "uncollected":
        monkeypatch.setattr(exchanges, "begin", None)
    http.post(COUNT if way == "count" else PATHS["anthropic"], json=LEAKY, headers=headers)
    (request,) = upstream.requests
    assert request["tools"][0]["description"] == "With [purged]"
    assert "Use [purged], [purged] or" in str(request["messages"])
    assert not leaks(upstream)


def test_a_string_that_was_purged_in_one_session_stays_in_another(ask, upstream):
    ask(user(KEY), Session="one")
    purge_string(KEY, Session.objects.get())
    ask(user(KEY), Session="two", Mode="observe")
    assert upstream.requests[-1]["messages"] == [user(KEY)]


def test_a_request_with_no_purged_string_stays_byte_for_byte():
    content = b'{ "model":"m",\n "messages": [{"role": "user", "content": "caf\\u00e9"}]}'
    assert screen_body(content, [], Dialect.OPENAI, StringFinder.of(KEY, b"k")) == (content, [])


def test_a_body_that_is_not_json_is_forwarded_without_it():
    content, _ = screen_body(
        b"\xff{" + KEY.encode(), [], Dialect.OPENAI, StringFinder.of(KEY, b"k")
    )
    assert content == b"\xff{[purged]"


def test_an_observed_request_stays_valid_when_signed_thinking_held_it(ask, upstream):
    purge_string(KEY)
    history = [user("Go."), assistant([thinking("Early."), text("Ok.")]), user("On.")]
    history += [assistant([thinking(KEY), use("a", key=KEY)]), answer("a")]
    ask(*history, to="anthropic", Mode="observe", thinking={"type": "adaptive"})
    (request,) = upstream.requests
    assert request["messages"][:3] == history[:3]
    assert request["messages"][3:] == [
        assistant([text('[Called run: {"key":"[purged]"}]')]),
        user([text("fine")]),
    ]
    assert "block_binding" in request["thinking"]


@pytest.mark.parametrize("purged_first", [True, False])
def test_a_fault_that_quotes_the_request_keeps_no_piece(ask, purged_first):
    if purged_first:
        purge_string(KEY)
    ask({"role": KEY, "content": "Hi."}, model=KEY)
    eventually(Exchange.objects.exists)
    if not purged_first:
        purge_string(KEY)
    assert "unknown role '[purged]'" in Exchange.objects.get().fault
    assert not columns_with(*runs_of(KEY))
