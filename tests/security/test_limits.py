import json
import socket
from http.client import HTTPResponse
from urllib.parse import urlsplit

import anthropic
import httpx2
import openai
import pytest
from hypothesis import given
from hypothesis import settings as fuzzing
from hypothesis import strategies as st

from ctxgc.errors import TooDeep, TooOften
from ctxgc.formats import limits
from ctxgc.models import Exchange, Message, Upload
from ctxgc.server.request_limits import RateLimiter
from tests.build import user

MB = 2**20
OPENAI, ANTHROPIC = "/proxy/openai/v1/chat/completions", "/proxy/anthropic/v1/messages"


@pytest.fixture
def http(server, world, upstream):
    with httpx2.Client(base_url=server, headers=world.credentials("agent"), timeout=60) as client:
        yield client


@pytest.fixture
def append(world):
    return world.path("api/v1/sessions/<id>/messages")


def unfinished(server, path, headers, sent=b""):
    """The answer to a request whose body never ends."""
    with socket.create_connection(("127.0.0.1", urlsplit(server).port), 30) as connection:
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n".encode() + sent
        )
        with HTTPResponse(connection) as response:
            response.begin()
            return response.status, response.read().decode()


def test_a_large_body_is_refused_before_it_has_come(server, world, upstream, append, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 2 * MB
    chunk = b"%x\r\n%s\r\n" % (2 * MB + 1, b" " * (2 * MB + 1))
    ways = [({"Content-Length": 2 * MB + 1}, b""), ({"Transfer-Encoding": "chunked"}, chunk)]
    for framing, sent in ways:
        for path in (append, OPENAI, ANTHROPIC, "/mcp", "/bulk/"):
            headers = world.credentials("operator" if path == "/bulk/" else "agent") | framing
            status, said = unfinished(server, path, headers, sent)
            assert (status, "over the limit of 2 MB" in said) == (413, True), path


def test_a_large_body_takes_a_caller_who_is_known(server, world, append):
    def status(caller, path, size=MB + 1):
        return unfinished(server, path, world.credentials(caller) | {"Content-Length": size})[0]

    assert {status("revoked token", path) for path in (append, OPENAI, "/mcp")} == {401}
    assert {status(caller, "/import/add/") for caller in ("anonymous", "viewer")} == {413}
    assert status("operator", "/import/add/", 64 * 2**30 + 1) == 413
    assert status("operator", "/lab/", 102 * MB) == 413
    assert status("agent", "/mcp", 4 * MB + 1) == 413


def test_an_upload_may_be_larger_than_any_other_request(server, world, settings, tmp_path):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE, settings.DATA_FOLDER = MB, tmp_path
    files = {"file": ("log.jsonl", b" " * 2 * MB)}
    httpx2.post(f"{server}/import/add/", files=files, headers=world.credentials("operator"))
    assert Upload.objects.get().size == 2 * MB


def test_messages_over_a_limit_are_neither_stored_nor_passed_on(
    http, upstream, append, monkeypatch
):
    monkeypatch.setattr(limits, "MAX_MESSAGE_BYTES", MB)
    before, deep = Message.objects.count(), json.loads("[" * 98 + "]" * 98)
    for path in (append, OPENAI, ANTHROPIC):
        for messages, status, cause in [
            ([user("Hi."), user("x" * MB)], 413, "message 2 is over the limit of 1 MB"),
            ([0] * (10_001 if path == append else 100_001), 413, "messages, and this has"),
            ([user("Hi.") | {"more": deep}], 422, "nested more than 100 levels"),
        ]:
            response = http.post(path, json={"messages": messages})
            assert response.status_code == status
            assert cause in response.json()["error"]["message"]
    assert http.post("/mcp", content="[" * 100_000).status_code == 422
    assert (Message.objects.count(), Exchange.objects.count(), upstream.requests) == (before, 0, [])
    assert http.post(append, json={"messages": [user("[" * 200) | {"more": deep[0]}]}).is_success


@fuzzing(max_examples=50, derandomize=True, database=None, deadline=None)
@given(st.lists(st.text('[]{}"\\é', max_size=6), min_size=1, max_size=4), st.integers(99, 102))
def test_nesting_is_measured_exactly_whatever_the_strings_hold(texts, depth):
    value = texts
    for level in range(depth - 1):
        value = {texts[0]: value} if level % 2 else [*texts, value]
    content = json.dumps(value, ensure_ascii=False).encode()
    if depth > 100:
        with pytest.raises(TooDeep):
            limits.check_nesting(content)
    else:
        limits.check_nesting(content)


def test_a_token_has_one_rate_at_every_entry_and_others_keep_theirs(
    http, server, world, append, settings
):
    settings.RATE_LIMIT, secret = 2, world.secrets["agent"]
    assert [http.get("/api/v1/log").status_code for _ in range(3)] == [200, 200, 429]
    for path, headers in [(append, {"Authorization": f"bearer  {secret}"}), ("/mcp", {})]:
        response = http.post(path, json={}, headers=headers)
        assert (response.status_code, response.json()["error"]["code"]) == (429, "too_often")
        assert 1 <= int(response.headers["Retry-After"]) <= 30
    assert unfinished(server, append, world.credentials("agent") | {"Content-Length": 9})[0] == 429

    options, asked = {"api_key": secret, "max_retries": 0}, {"model": "m", "messages": [user("Hi")]}
    with pytest.raises(openai.RateLimitError) as refusal:
        openai.OpenAI(base_url=f"{server}/proxy/openai/v1", **options).chat.completions.create(
            **asked
        )
    assert refusal.value.code == "rate_limit_exceeded"
    with pytest.raises(anthropic.RateLimitError) as refusal:
        anthropic.Anthropic(base_url=f"{server}/proxy/anthropic", **options).messages.create(
            max_tokens=1, **asked
        )
    assert refusal.value.body["type"] == "error"
    assert refusal.value.body["error"]["type"] == "rate_limit_error"
    assert "Retry-After" in refusal.value.response.headers

    assert http.get("/api/v1/log", headers=world.credentials("stranger")).is_success
    settings.RATE_LIMIT = 0
    assert http.get("/api/v1/log").is_success


def test_waiting_as_long_as_it_says_is_enough_and_asking_meanwhile_costs_nothing():
    rates = RateLimiter()
    for _ in range(7):
        rates.admit("a", 7, 1e6)
    for _ in range(3):
        with pytest.raises(TooOften) as refusal:
            rates.admit("a", 7, 1e6)
    assert refusal.value.seconds == 9
    rates.admit("a", 7, 1e6 + 9)


def test_the_default_rate_lets_one_token_take_three_times_100_turns_a_second(settings):
    rates = RateLimiter()
    for request in range(600 * 300):  # a turn is an append and a payload
        rates.admit("fleet", settings.RATE_LIMIT, request / 600)
    assert len(rates) == 1


def test_made_up_tokens_are_forgotten_and_a_spent_one_is_not():
    rates = RateLimiter()
    rates.admit("spent", 1, 0)
    for number in range(10_000):
        rates.admit(f"guess {number}", 60_000, number / 1_000)
    assert len(rates) <= 1_000
    with pytest.raises(TooOften):
        rates.admit("spent", 1, 10)
