import pytest

from ctxgc.engine.secrets import redact

RANDOM = "a1B2c3D4" * 4


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("the key is {}.", "sk-proj-" + RANDOM),
        ("{} in the config", "ghp_" + RANDOM),
        ("id {}", "AKIA" + "Q7" * 8),
        ("Authorization: Bearer {}", RANDOM),
        ("postgres://app:{}@db.example.com/app", "hunter2"),
        ('{{"password": "{}"}}', "correct-horse"),
        ("DB_PASSWORD={}\nPORT=5432", "tr0ub4dor!"),
        ("a\n{}\nb", "-----BEGIN " + f"PRIVATE KEY-----\n{RANDOM}\n-----END PRIVATE KEY-----"),
    ],
)
def test_a_secret_is_replaced_and_its_surroundings_stay(text, secret):
    assert redact(text.format(secret)) == text.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "token = next_token()",
        "password: str",
        "the task-list-for-this-whole-week",
        "Bearer authentication",
    ],
)
def test_code_and_prose_are_left_alone(text):
    assert redact(text) == text


def test_a_secret_that_a_cut_goes_through_is_redacted_on_both_sides():
    text = f"key sk-{RANDOM} end"
    assert (redact(text, 0, 15), redact(text, 15)) == ("key [redacted]", "[redacted] end")
