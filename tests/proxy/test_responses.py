"""The Responses API, through the proxy, to a provider that rejects what OpenAI would."""

import openai
import pytest

from ctxgc.models import Exchange, Session
from tests.build import filler, user
from tests.items import calls, output, reasoning, says
from tests.upstream import responses_says

TURNS = 8


def turn(n):
    """A reply, and the client's answer."""
    return [reasoning(n), says(n, f"Étape {n}."), calls(n)], [output(calls(n), filler(400, n))]


@pytest.fixture
def sdk(server, token, upstream):
    headers = {"X-Ctxgc-Token": token, "X-Ctxgc-Budget": "2500"}
    url = f"{server}/proxy/openai/v1"
    with openai.OpenAI(base_url=url, api_key="theirs", default_headers=headers, max_retries=0) as c:
        yield c


def respond(sdk, stream, **request):
    if not stream:
        return sdk.responses.create(model="gpt-4o", **request)
    with sdk.responses.stream(model="gpt-4o", **request) as events:
        return events.get_final_response()


@pytest.mark.parametrize("stream", [False, True])
def test_an_agent_that_resends_its_items_stays_within_budget(sdk, upstream, stream):
    items = [user("Go.")]
    for n in range(TURNS):
        reply, answer = turn(n)
        upstream.script = [responses_says(reply)]
        response = respond(sdk, stream, input=items, instructions="Be careful.", store=False)
        items += [*response.output, *answer]
    session = Session.objects.get()
    assert (session.message_count, session.title) == (1 + 2 * TURNS, "Go.")
    assert filler(400, 0) not in str(upstream.requests[-1])
    assert (upstream.paths[0], upstream.requests[-1]["instructions"]) == (
        "/v1/responses",
        "Be careful.",
    )
    assert set(Exchange.objects.values_list("cache_read_tokens", "fault")) == {(2, "")}
