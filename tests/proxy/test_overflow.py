"""A provider refuses a request: what is tried next, and what is remembered."""

import pytest

from ctxgc.models import Exchange, Session
from ctxgc.sessions.heap import limits_of
from ctxgc.sessions.payload import next_payload
from tests.build import assistant, rounds, user
from tests.providers import openai_tokens
from tests.scripted import error

LONG = [user("What is a context window?"), *rounds(25)]
LATER = [*LONG, assistant("ok"), *rounds(10, start=25)]


def refuse_over(upstream, limit, refusal):
    answer = upstream.default
    upstream.default = lambda request: (
        refusal
        if openai_tokens(request) + request.get("max_tokens", 0) > limit
        else answer(request)
    )


def budget():
    return limits_of(Session.objects.get()).budget


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "This model's maximum context length is 4000 tokens."),
        error(400, "Your input exceeds the context window of this model."),
        error(400, "Range of input length should be [1, 4000]"),
        error(413, "Request exceeds the maximum allowed number of bytes."),
    ],
)
def test_an_overflow_is_collected_deeper_and_retried_and_the_limit_is_learnt(
    ask, upstream, refusal
):
    refuse_over(upstream, 4700, refusal)
    assert ask(*LONG).status_code == 200
    stored = next_payload(Session.objects.get().id).render()["messages"]
    assert stored[:-1] == upstream.requests[-1]["messages"]
    assert ask(*LATER).status_code == 200
    assert len(upstream.requests) == 3
    assert Exchange.objects.earliest("id").retried


@pytest.mark.parametrize(
    ("refusal", "tries"),
    [
        ((422, {"detail": [{"msg": "Field required", "input": LONG}]}), 1),
        (error(400, f"Invalid value: {LONG[0]['content']}"), 1),
        (error(400, "prompt is too long"), 2),
    ],
)
def test_errors_that_no_smaller_request_mends_change_nothing(ask, upstream, refusal, tries):
    answer, upstream.default = upstream.default, refusal
    assert ask(*LONG).status_code == refusal[0]
    assert len(upstream.requests) == tries
    for _ in range(5):
        ask(*LONG)
    assert (budget(), Session.objects.get().run_count) == (119_808, 0)
    upstream.default = answer
    ask(*LONG)
    assert upstream.requests[-1]["messages"] == LONG


def test_each_request_goes_further_than_the_trial_that_was_refused(ask, upstream):
    refuse_over(upstream, 1500, error(400, "prompt is too long"))
    assert ask(*LONG).status_code == 400
    assert any(ask(*LONG).status_code == 200 for _ in range(4))
    assert 700 < budget() < 2500


@pytest.mark.parametrize(
    "message", ["This model's maximum context length is 12000 tokens.", "context length exceeded"]
)
def test_a_limit_learnt_with_a_long_reply_rises_for_a_short_one(ask, upstream, message):
    refuse_over(upstream, 12_000, error(400, message))
    assert ask(*LONG, max_tokens=8_000).status_code == 200
    low = budget()
    assert ask(*LATER, max_tokens=500).status_code == 200
    assert (low < 6_000, budget()) == (True, low + 7_500)


def test_a_limit_on_the_input_alone_takes_nothing_off_for_the_reply(ask, upstream):
    upstream.script = [error(400, "This model's maximum prompt length is 4000")]
    assert ask(*LONG, max_tokens=3_900).status_code == 200
    assert budget() == 3_500


def test_an_earlier_request_that_overflows_is_retried_smaller_too(ask, upstream):
    ask(*LATER)
    refuse_over(upstream, 4700, error(400, "prompt is too long"))
    assert ask(*LONG).status_code == 200
    assert upstream.requests[-1]["messages"][-1] == LONG[-1]
