import json

import pytest

from ctxgc.llm.overflow import Overflow, read_overflow

TOO_LONG = "prompt is too long: 210000 tokens > 200000 maximum"


def said(message, **fields):
    return {"error": {"message": message, **fields}}


def read(body, status=400):
    return read_overflow(status, (body if isinstance(body, str) else json.dumps(body)).encode())


@pytest.mark.parametrize(
    ("body", "figures"),
    [
        (
            said(
                "This model's maximum context length is 8192 tokens. However, you requested 9000"
                " tokens (5000 in the messages, 4000 in the completion)."
            ),
            (8192, 0, 5000),
        ),
        (said("Please shorten it.", code="context_length_exceeded"), ()),
        (said(TOO_LONG), (0, 200_000, 210_000)),
        (
            said("input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000"),
            (200_000, 0, 188_240),
        ),
        (
            {
                "code": "Client specified an invalid argument",
                "error": "This model's maximum prompt length is 131072 but the request contains"
                " 140,000 tokens.",
            },
            (0, 131_072, 140_000),
        ),
        (said("Your request exceeded model token limit: 262144 (requested: 291351)"), (262_144,)),
        (said("Range of input length should be [1, 129024]"), (0, 129_024)),
        (said("prompt token count of 93854 exceeds the limit of 90000"), (0, 90_000, 93_854)),
        (
            [
                said(
                    "The input token count (9000) exceeds the maximum"
                    " number of tokens allowed (8000)."
                )
            ],
            (0, 8000, 9000),
        ),
        (
            said(
                "the request exceeds the available context size", n_ctx=4096, n_prompt_tokens=5000
            ),
            (4096, 0, 5000),
        ),
        (
            {
                "object": "error",
                "message": "'max_tokens' is too large: 4096. This model's maximum context length"
                " is 8192 tokens and your request has 5000 input tokens",
            },
            (8192, 0, 5000),
        ),
        (
            said("Provider returned error", metadata={"raw": json.dumps(said(TOO_LONG))}),
            (0, 200_000, 210_000),
        ),
        (
            said(f"litellm.ContextWindowExceededError: Anthropic - {json.dumps(said(TOO_LONG))}"),
            (0, 200_000, 210_000),
        ),
        ("Input is too long for requested model.", ()),
    ],
)
def test_an_overflow_is_read_with_its_figures(body, figures):
    assert read(body) == Overflow(*figures)


def test_a_413_is_an_overflow_whatever_it_says():
    assert read("<h1>Request Entity Too Large</h1>", 413) == Overflow()


@pytest.mark.parametrize(
    "body",
    [
        {"detail": [{"msg": "Field required", "input": {"content": TOO_LONG}}]},
        {**said("Unknown parameter"), "request": {"messages": [{"content": TOO_LONG}]}},
        said("Unknown parameter", param=TOO_LONG),
        said(f"1 validation error [type=missing, input_value={{'role': 'user', ...{TOO_LONG}"),
        said(f"[{{'msg': 'Field required', 'input': {{'content': '{TOO_LONG}'}}}}]"),
        said(f"Invalid value: 'It's odd that the {TOO_LONG}'."),
        said(f"Invalid message {json.dumps({'role': 'robot', 'content': TOO_LONG})}"),
        said("Invalid content: how big is the context window?"),
        said("max_tokens is too large: 9000. This model supports at most 4096 completion tokens."),
        {"error": {"message": 5, "code": [], "metadata": 1}},
        "[" * 100_000,
        "",
    ],
    ids=lambda body: str(body)[:40],
)
def test_an_error_that_only_quotes_such_words_is_no_overflow(body):
    assert read(body) is None
