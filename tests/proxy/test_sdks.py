"""The providers' own SDKs, through the proxy, to a provider that rejects what they would."""

import anthropic
import openai
import pytest

from ctxgc.models import Exchange, Session
from tests.build import assistant, call, filler, result, system, user
from tests.providers import flat, openai_tokens
from tests.upstream import anthropic_says, openai_says

pytestmark = pytest.mark.sqlite  # they are about the wire, which no database changes

TURNS = 12


@pytest.mark.parametrize("stream", [False, True])
def test_an_openai_agent_with_parallel_calls_stays_within_budget(server, token, upstream, stream):
    headers = {"X-Ctxgc-Token": token, "X-Ctxgc-Budget": "3000"}
    sdk = openai.OpenAI(
        base_url=f"{server}/proxy/openai/v1",
        api_key="theirs",
        default_headers=headers,
        max_retries=0,
    )
    messages = [system("Be careful."), user("Go.")]
    for n in range(TURNS):
        upstream.script = [
            openai_says(assistant(f"Étape {n} 🧠", call(f"a{n}", n=n), call(f"b{n}")))
        ]
        if stream:
            with sdk.chat.completions.stream(model="gpt-4o", messages=messages) as events:
                reply = events.get_final_completion().choices[0].message
        else:
            reply = (
                sdk.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message
            )
        assert reply.content == f"Étape {n} 🧠"
        messages += [reply, result(f"a{n}", filler(200, n)), result(f"b{n}", filler(200, 50 + n))]
    session = Session.objects.get()
    assert (session.message_count, session.title) == (3 * TURNS, "Go.")
    assert session.run_count
    assert max(map(openai_tokens, upstream.requests)) <= 3000
    assert (upstream.paths[0], upstream.headers[0]["Authorization"]) == (
        "/v1/chat/completions",
        "Bearer theirs",
    )
    assert token not in str(upstream.headers[0])
    last = Exchange.objects.latest("id")
    assert (last.input_tokens, last.cache_read_tokens, last.fault) == (
        openai_tokens(upstream.requests[-1]),
        2,
        "",
    )


@pytest.mark.parametrize("stream", [False, True])
def test_an_anthropic_agent_that_thinks_is_never_sent_a_stale_signature(
    server, token, upstream, stream
):
    headers = {"X-Ctxgc-Token": token, "X-Ctxgc-Budget": "3500"}
    sdk = anthropic.Anthropic(
        base_url=f"{server}/proxy/anthropic",
        api_key="theirs",
        default_headers=headers,
        max_retries=0,
    )
    options = {
        "model": "claude-x",
        "max_tokens": 2000,
        "system": "Be careful.",
        "thinking": {"type": "enabled", "budget_tokens": 1024},
    }
    messages = [user("Go.")]
    for n in range(TURNS):
        uses = [
            {"type": "tool_use", "id": f"{id}{n}", "name": "ls", "input": {"n": n}} for id in "ab"
        ]
        thought = {"type": "thinking", "thinking": "Hmm.", "signature": str(n)}
        upstream.script = [anthropic_says([thought, {"type": "text", "text": "Looking."}, *uses])]
        if stream:
            with sdk.messages.stream(messages=messages, **options) as events:
                reply = events.get_final_message()
        else:
            reply = sdk.messages.create(messages=messages, **options)
        answers = [
            {"type": "tool_result", "tool_use_id": use["id"], "content": filler(170, 2 * n + k)}
            for k, use in enumerate(uses)
        ]
        messages += [assistant(reply.content), user(answers)]

    dropping = ["block_binding" in request["thinking"] for request in upstream.requests]
    assert 0 < sum(dropping) < TURNS
    for request, headers, drops in zip(upstream.requests, upstream.headers, dropping, strict=True):
        assert drops == ("thinking-binding" in headers.get("anthropic-beta", ""))
        for at, (_, block) in enumerate(blocks := flat(request)):
            if block["type"] == "thinking":
                assert drops or blocks[:at] == flat(upstream.requests[int(block["signature"])])
    assert Session.objects.get().message_count == 1 + 2 * TURNS
    assert Exchange.objects.latest("id").input_tokens == 35
