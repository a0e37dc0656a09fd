import pytest

from ctxgc.llm.catalogue import find_model
from ctxgc.sessions.heap import limits_of


@pytest.mark.parametrize(
    ("name", "window", "encoding", "exact"),
    [
        ("gpt-4o", 128_000, "o200k_base", True),
        ("openai/GPT-4o-mini", 128_000, "o200k_base", True),
        ("ft:gpt-4o-mini:acme::a1b2", 128_000, "o200k_base", True),
        ("gpt-5", 272_000, "o200k_base", True),
        ("gpt-5.4", 922_000, "o200k_base", True),
        ("gpt-4", 8192, "cl100k_base", True),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", 200_000, "cl100k_base", False),
        ("anthropic/claude-sonnet-5.6", 1_000_000, "cl100k_base", False),
        ("llama3:8b", None, "o200k_base", False),
        ("", None, "o200k_base", False),
    ],
)
def test_a_name_gives_the_window_and_the_way_to_count(name, window, encoding, exact):
    model = find_model(name)
    assert (model.window, model.meter.encoding, model.exact) == (window, encoding, exact)


def test_claudes_newer_vocabulary_is_counted_as_dearer():
    older = ("claude-3-7-sonnet", "claude-opus-4-20250514", "claude-opus-4-6", "claude-haiku-4-5")
    newer = ("claude-opus-4-7", "anthropic/claude-opus-4.8", "claude-sonnet-5")
    assert [find_model(name).meter.scale for name in older + newer] == [1.2] * 4 + [1.6] * 3


@pytest.mark.parametrize(
    ("name", "settings", "budget"),
    [
        ("gpt-5", {}, 272_000),
        ("openai/gpt-5.4", {}, 922_000),
        ("gpt-5", {"reply_reserve": 2_000}, 270_000),
        ("gpt-5", {"window": 200_000}, 72_000),
        ("claude-opus-5-6", {}, 872_000),
    ],
)
def test_the_replys_room_is_taken_off_once(new_session, name, settings, budget):
    session = new_session(model=name, **settings)
    session.reply_tokens = 128_000
    assert limits_of(session).budget == budget
