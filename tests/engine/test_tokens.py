import pytest

from ctxgc.engine.tokens import TokenMeter
from ctxgc.sessions.payload import next_payload
from tests.build import assistant, sent, system, user
from tests.providers import openai_tokens


@pytest.mark.parametrize(
    ("text", "o200k", "cl100k"),
    [
        ("tiktoken is great!", 6, 6),
        ("antidisestablishmentarianism", 6, 6),
        ("2 + 2 = 4", 7, 7),
        ("お誕生日おめでとう", 8, 9),
    ],
)
def test_counts_equal_those_that_openai_publishes(text, o200k, cl100k):
    assert (TokenMeter().count(text), TokenMeter("cl100k_base").count(text)) == (o200k, cl100k)


def test_a_chat_is_counted_exactly_although_its_code_blocks_are_parts(new_session):
    reply = "Try this:\n\n```python\nprint(1)\n```\n\nOr:\n```sh\nls\n```"
    session = new_session(system("Be kind."), user("Help!"), assistant(reply), model="gpt-4o")
    context = next_payload(session.id)
    assert session.part_count == 6
    assert context.payload.tokens == openai_tokens(context.render())


def test_chinese_is_not_counted_by_its_length(new_session):
    text = "你好世界" * 250
    assert new_session(user(text), model="gpt-4o").history_tokens == 500
    assert new_session(user(text), model="claude-sonnet-4-5").history_tokens >= 1000


def test_a_tokenizer_marker_is_ordinary_text(new_session):
    session = new_session(user("<|endoftext|>"))
    assert session.history_tokens > 1
    assert sent(session) == [user("<|endoftext|>")]


def test_head_and_tail_fit_and_split_no_character():
    meter, text = TokenMeter(), "🧠" * 100
    for piece in (meter.head(text, 20), meter.tail(text, 20)):
        assert set(piece) == {"🧠"}
        assert meter.count(piece) <= 20
