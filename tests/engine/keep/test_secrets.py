import pytest

from ctxgc.engine.keep.secrets import redact
from tests.engine.secret_samples import NOT_SECRETS, RANDOM, SECRETS


@pytest.mark.parametrize(("text", "secret"), SECRETS)
def test_a_secret_is_replaced_and_its_surroundings_stay(text, secret):
    redacted = text.replace("@@", "[redacted]", 1)
    assert redact(text.replace("@@", secret, 1)) == redacted
    assert redact(redacted) == redacted


@pytest.mark.parametrize("text", NOT_SECRETS)
def test_code_and_prose_are_left_alone(text):
    assert redact(text) == text


def test_a_secret_is_found_after_letters_whose_lower_case_is_longer():
    assert redact("İİİ password: Hunter2") == "İİİ password: [redacted]"


def test_a_secret_that_a_cut_goes_through_is_redacted_on_both_sides():
    text = f"key sk-{RANDOM} end"
    assert (redact(text, 0, 15), redact(text, 15)) == ("key [redacted]", "[redacted] end")
