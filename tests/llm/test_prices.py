import pytest
from genai_prices import Usage, calc_price

from ctxgc.engine.prices import ASSUMED_PRICES
from ctxgc.formats.dialects import anthropic
from ctxgc.llm.catalogue import list_price, model_prices
from ctxgc.sessions.spending import charge_request


@pytest.mark.parametrize(
    ("model", "tokens", "unchanged", "read", "written"),
    [
        ("claude-sonnet-4-5", 10_000, 8_000, 8_000, 2_000),
        ("claude-sonnet-4-5", 250_000, 240_000, 240_000, 10_000),  # the long-context tier
        ("claude-sonnet-4-5", 900, 500, 0, 0),  # too short to cache
        ("claude-haiku-4-5", 10_000, 3_000, 0, 10_000),  # the shared start is too short
        ("claude-opus-4-8", 10_000, 3_000, 3_000, 7_000),
        ("claude-opus-5", 900, 600, 600, 300),
        ("gpt-4o", 10_000, 8_000, 8_000, 0),  # writes are not charged
        ("gpt-4", 5_000, 4_000, 0, 0),  # no cache
    ],
)
def test_a_request_costs_what_the_price_list_says(model, tokens, unchanged, read, written):
    bill = model_prices(f"gateway/{model}").request(tokens, unchanged)
    assert (bill.read, bill.written, bill.plain) == (read, written, tokens - read - written)
    usage = Usage(input_tokens=tokens, cache_read_tokens=read, cache_write_tokens=written)
    assert bill.dollars == pytest.approx(float(calc_price(usage, model).total_price))


def test_an_unknown_model_has_the_assumed_prices():
    assert model_prices("my-local-model") is model_prices("") is ASSUMED_PRICES


@pytest.mark.parametrize(("model", "dollars"), [("claude-opus-5-6", 24), ("claude-sonnet-5-6", 12)])
def test_a_model_that_is_newer_than_the_price_list_has_its_published_price(model, dollars):
    assert (model_prices(model).model, list_price(model, 10**6, 10**6)) == (model, dollars)


def test_a_cache_write_for_an_hour_costs_twice_the_input_price(new_session):
    session = new_session(model="claude-sonnet-4-5")  # $3 for input, $3.75 for five minutes
    written = {"ephemeral_1h_input_tokens": 30_000, "ephemeral_5m_input_tokens": 10_000}
    usage = {"cache_creation_input_tokens": 40_000, "cache_creation": written}
    reply = anthropic.reply_reader().read_response({"content": [], "usage": usage})
    charge_request(session, session, 40_000, reply.usage, untouched=False)
    assert session.sent_cost == pytest.approx(0.03 * 6 + 0.01 * 3.75)
