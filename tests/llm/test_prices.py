import pytest
from genai_prices import Usage, calc_price

from ctxgc.engine.prices import ASSUMED_PRICES
from ctxgc.llm.catalogue import model_prices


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
