import json
import logging

import pytest

from ctxgc.ops.logs import JsonFormatter, TextFormatter

SECRETS = {
    "/login/{}/": "x" * 43,
    "postgresql://me:{}@db/ctxgc": "hunter2",
    "the token ctxgc_{}": "1f" * 24,
    "it refused {}": "a plain phrase",
}


def failure(text):
    error = RuntimeError(text)
    return logging.LogRecord("a", logging.ERROR, "", 1, "%s", (text,), (RuntimeError, error, None))


@pytest.mark.parametrize("formatter", [TextFormatter(), JsonFormatter()])
def test_no_secret_is_left_in_a_message_or_its_exception(formatter, monkeypatch):
    monkeypatch.setenv("LOCAL_LLM_KEY", "a plain phrase")
    for template, secret in SECRETS.items():
        line = formatter.format(failure(template.format(secret)))
        assert (line.count("[redacted]"), secret in line) == (2, False)


def test_a_record_with_an_exception_is_one_line():
    (line,) = JsonFormatter().format(failure("one\ntwo")).splitlines()
    expected = {"level": "error", "message": "one\ntwo", "exception": "RuntimeError: one\ntwo"}
    assert json.loads(line).items() >= expected.items()
