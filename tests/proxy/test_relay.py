"""What passes through, and what happens when something goes wrong."""

import itertools
import json
import time
from unittest import mock

import httpx2
import pytest
from django.apps import apps

from ctxgc.engine.values import State
from ctxgc.models import Exchange, Session
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, assistant, chat, rounds, user
from tests.processes import eventually
from tests.providers import openai_tokens
from tests.scripted import HANG_UP, error
from tests.upstream import SSE, anthropic_says, openai_says

PATH = "/proxy/openai/v1/chat/completions"
LONG = [user("Go."), *rounds(25)]
STREAM = {"model": "m", "messages": [user("Hi.")], "stream": True}
CHUNK = b'data: {"choices": [{"index": 0, "delta": {"content": "Hel"}}]}\n\n'


def test_a_pin_is_in_the_very_next_request(ask, upstream):
    ask(*LONG, Budget=3000)
    assert LONG[2] not in upstream.requests[-1]["messages"]
    set_state(Session.objects.get().id, State.PINNED, OPERATOR, message_ids=[3])
    ask(*LONG, assistant("ok"), user("On."))
    assert LONG[2] in upstream.requests[-1]["messages"]


@pytest.mark.parametrize("stream", [False, True])
def test_status_errors_rate_limits_and_unknown_fields_pass_through(http, upstream, stream):
    upstream.script = [error(429, "Slow down", Retry_After="7", X_Ratelimit_Remaining="0")]
    request = {**STREAM, "stream": stream, "x_new": {"a": [1]}}
    response = http.post(f"{PATH}?api-version=1", json=request, headers={"X-Trace": "t"})
    assert (response.status_code, response.json()) == (429, {"error": {"message": "Slow down"}})
    assert (response.headers["retry-after"], response.headers["x-ratelimit-remaining"]) == (
        "7",
        "0",
    )
    assert (upstream.requests, upstream.headers[0]["X-Trace"]) == ([request], "t")
    assert upstream.paths == ["/v1/chat/completions?api-version=1"]
    assert Session.objects.get().message_count == 1


def test_a_stream_is_relayed_as_it_arrives(http, upstream):
    def slowly():
        yield CHUNK
        upstream.released.wait(60)
        yield b"data: [DONE]\n\n"

    upstream.script = [(200, slowly(), SSE)]
    with http.stream("POST", PATH, json=STREAM) as response:
        chunks = response.iter_bytes()
        assert next(chunks) == CHUNK
        upstream.released.set()
        assert next(chunks) == b"data: [DONE]\n\n"
        assert Session.objects.get().message_count == 2


def test_a_client_that_hangs_up_cancels_the_upstream_and_no_half_reply_is_kept(http, upstream):
    def endlessly():
        for _ in itertools.repeat(None, 1200):
            yield CHUNK
            time.sleep(0.05)

    upstream.script = [(200, endlessly(), SSE)]
    with http.stream("POST", PATH, json=STREAM) as response:
        next(response.iter_bytes())
    assert upstream.abandoned.wait(30)
    eventually(Exchange.objects.exists)
    assert (Session.objects.get().message_count, Exchange.objects.get().status) == (1, 0)


def events(*bodies):
    return b"".join(f"data: {json.dumps(body)}\n\n".encode() for body in bodies)


DONE = b"data: [DONE]\n\n"
ERROR_CHOICE = {"index": 0, "delta": {}, "message": assistant("Hel"), "finish_reason": "error"}
STARTED = events(
    {"type": "message_start", "message": {"usage": {"input_tokens": 12}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hel"}},
)


@pytest.mark.parametrize(
    ("to", "sent", "cause"),
    [
        ("openai", CHUNK, "broke off"),
        ("openai", CHUNK + CHUNK[:30], "broke off"),
        ("openai", DONE, "broke off"),
        ("openai", CHUNK + events({"error": {"message": "Hi."}}) + DONE, "an error"),
        ("openai", CHUNK + b"event: error\ndata: overloaded\n\n" + DONE, "an error"),
        ("openai", CHUNK + events({"choices": [ERROR_CHOICE]}) + DONE, "an error"),
        ("anthropic", STARTED, "broke off"),
        ("anthropic", STARTED + events({"type": "error"}, {"type": "message_stop"}), "an error"),
    ],
    ids=range(8),
)
def test_a_stream_that_is_cut_or_fails_is_relayed_and_is_a_fault(ask, upstream, to, sent, cause):
    upstream.script = [(200, iter([sent]), SSE)]
    assert ask(user("Hi."), to=to, stream=True).content == sent
    exchange = Exchange.objects.get()
    assert (exchange.status, exchange.session.message_count) == (502, 1)
    assert cause in exchange.fault
    assert exchange.input_tokens == (12 if to == "anthropic" else 0)


def test_a_connection_that_breaks_does_so_for_the_client_too_and_is_a_fault(ask, upstream):
    upstream.script = [(200, iter([CHUNK]), {**SSE, "Content-Length": "9999"})]
    with pytest.raises(httpx2.RemoteProtocolError):
        ask(user("Hi."), stream=True)
    assert "broke off" in Exchange.objects.get(status=502, session__message_count=1).fault


def test_a_whole_reply_that_ends_in_an_error_is_a_fault(ask, upstream):
    upstream.script = [(200, {"choices": [ERROR_CHOICE]})]
    assert ask(user("Hi.")).json() == {"choices": [ERROR_CHOICE]}
    assert "an error" in Exchange.objects.get(status=502, session__message_count=1).fault


def test_reported_usage_calibrates_the_next_payload(ask, upstream):
    upstream.default = openai_says(assistant("ok"), scale=2)
    ask(*LONG[:21], Budget=4000)
    ask(*LONG[:21], assistant("ok"), user("On."))
    first, second = map(openai_tokens, upstream.requests)
    assert first > 2000 >= second


def test_observe_mode_forwards_the_very_bytes_and_shows_what_would_have_gone(http, upstream):
    request = {"model": "m", "messages": LONG}
    http.post(PATH, json=request, headers={"X-Ctxgc-Mode": "observe", "X-Ctxgc-Budget": "3000"})
    assert upstream.requests == [request]
    exchange = Exchange.objects.get()
    assert exchange.session.observed
    assert exchange.payload_tokens <= 3000 < exchange.history_tokens


def test_if_collecting_fails_the_original_goes_through_and_the_fault_is_kept(ask, upstream):
    ask(*LONG[:3], Session="k")
    with mock.patch("ctxgc.sessions.writing.make_plan", side_effect=RuntimeError):
        assert ask(*LONG, Budget=3000, Session="k").status_code == 200
    assert upstream.requests[-1]["messages"] == LONG
    assert "RuntimeError" in Session.objects.get().exchanges.latest("id").fault


def test_the_token_may_stand_in_for_the_key_and_no_key_is_stored(
    http, token, upstream, monkeypatch
):
    monkeypatch.setenv("CTXGC_OPENAI_API_KEY", "servers-own-key")
    del http.headers["X-Ctxgc-Token"]
    http.post(
        PATH,
        json={**STREAM, "api_key": "in-the-body"},
        headers={"Authorization": f"Bearer {token}"},
    )
    assert upstream.headers[0]["Authorization"] == "Bearer servers-own-key"
    stored = str([list(model.objects.values()) for model in apps.get_models()])
    assert "Hi." in stored
    assert not any(secret in stored for secret in ("servers-own-key", "in-the-body", token))


@pytest.mark.parametrize(
    ("headers", "status", "cause"),
    [
        ({"Token": "ctxgc_wrong"}, 401, "not known"),
        ({"Budget": "lots"}, 400, "X-Ctxgc-Budget"),
        ({"Mode": "maybe"}, 400, "X-Ctxgc-Mode"),
        ({"Policy": "best"}, 400, "no policy is named 'best'"),
    ],
)
def test_a_bad_header_is_refused_and_nothing_is_forwarded(ask, upstream, headers, status, cause):
    response = ask(user("Hi."), **headers)
    assert (response.status_code, upstream.requests) == (status, [])
    assert cause in response.json()["error"]["message"]


def test_a_viewer_cannot_use_it(ask, new_token):
    assert ask(user("Hi."), Token=new_token("viewer")).status_code == 403


def test_a_route_with_no_upstream_is_off(ask, settings):
    settings.UPSTREAMS = {"openai": "", "anthropic": ""}
    assert "CTXGC_OPENAI_UPSTREAM is not set" in ask(user("Hi.")).text


def test_an_upstream_that_does_not_answer_gives_502(ask, upstream):
    upstream.script = [HANG_UP]
    assert ask(user("Hi.")).status_code == Exchange.objects.get().status == 502


def test_a_request_over_the_limit_is_refused(http, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1000
    assert http.post(PATH, content=json.dumps({"messages": LONG})).status_code == 413


@pytest.mark.parametrize(
    "broken", ["ctxgc.proxy.exchanges.catch_up", "ctxgc.proxy.requests.payload_for_client"]
)
def test_thinking_made_while_a_fault_sent_the_whole_history_is_dropped(ask, upstream, broken):
    def turn():
        n = len(history)
        thought = {"type": "thinking", "thinking": "Hmm.", "signature": f"signed-{n}"}
        upstream.default = anthropic_says([thought, {"type": "text", "text": "Ok."}])
        reply = ask(*history, to="anthropic", Budget=1500).json()
        history.extend([assistant(reply["content"]), user("On.")])
        return thought["signature"]

    history = [user("Go."), *chat(15)]
    before = turn()
    with mock.patch(broken, side_effect=RuntimeError):
        during = turn()
    after = turn()
    turn()
    sent = str(upstream.requests[-1])
    assert [signature in sent for signature in (before, during, after)] == [True, False, True]


@pytest.mark.parametrize("options", [{}, {"thinking": {"type": "between_tools"}}])
def test_stale_thinking_is_left_out_where_the_request_cannot_ask_for_that(ask, upstream, options):
    upstream.default = anthropic_says([{"type": "text", "text": "Ok."}])
    thought = {"type": "thinking", "thinking": "Hmm.", "signature": "s"}
    use = {"type": "tool_use", "id": "t", "name": "ls", "input": {}}
    answer = user([{"type": "tool_result", "tool_use_id": "t", "content": "a.py"}])
    history = [user("Go."), *chat(15), assistant([thought, use]), answer]
    assert ask(*history, to="anthropic", Budget=1500, **options).status_code == 200
    assert upstream.requests[-1]["messages"][-2] == assistant([use])
    assert upstream.requests[-1].get("thinking") == options.get("thinking")
