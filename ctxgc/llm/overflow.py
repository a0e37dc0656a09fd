"""Recognise a provider's error that says the request was too large for the model.

An error may quote the request, so only the provider's own words are read.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

OVERFLOW_STATUSES = (400, 413, 422)
MAX_MESSAGE_CHARS = 4_000
MAX_GATEWAYS = 4  # each wraps the error of the next

_CODES = (
    "context_length_exceeded",
    "exceed_context_size_error",
    "model_max_prompt_tokens_exceeded",
    "request_too_large",
)
_CONTEXT = r"context.(?:length|size|window|limit)"
_OVERFLOW = re.compile(
    r"(?:exceed\w*|(?:greater|longer|larger) than|too (?:long|large) for) "
    rf"(?:[\w']+ ){{0,5}}{_CONTEXT}"
    rf"|{_CONTEXT}.(?:(?:is|was|has been) )?exceed|ContextWindowExceeded"
    r"|maximum (?:context|prompt) length (?:is|of)|\d maximum context length"
    r"|context length (?:is|of) only|longer than the maximum model length"
    r"|(?:prompt|input) (?:is )?too (?:long|large)|too many (?:input )?tokens"
    r"|(?:input|prompt) token count\b.{0,30} exceeds|input tokens exceed"
    r"|exceeded model token limit|range of input length",
    re.IGNORECASE,
)
# Validation errors give the offending value after one of these, cut anywhere.
_ECHOED_INPUT = re.compile(r"""input_value=|['"](?:input|messages|content|text|body)['"]: """)
_QUOTED = re.compile(r"""(?<!\w)'[^\n]*?'(?!\w)|"(?:\\.|[^"\\])*"|`[^`]*`|“[^”]*”""")
_NUMBER = r"(\d{1,3}(?:,\d{3}){1,2}|\d{3,9})\b"
_WINDOW = re.compile(
    r"(?:context (?:length|size|window) (?:is |of |\()(?:only )?|model token limit: "
    rf"|model length of |\d \+ \d+ > ){_NUMBER}"
)
_INPUT_LIMIT = re.compile(
    rf"(?:prompt length is |limit of |tokens > |allowed \(|length should be \[\d+, ?){_NUMBER}"
)
_SENT = re.compile(
    r"(?:resulted in |too long: |token count (?:\(|of )|context limit: |contains )"
    rf"{_NUMBER}|{_NUMBER} (?:in the messages|input tokens|of text input)"
)


@dataclass(frozen=True, slots=True)
class Overflow:
    """The token counts in the provider's error. A count that it didn't give is 0."""

    window: int = 0  # for the input and the reply together
    input_limit: int = 0
    input_tokens: int = 0


def is_overflow(message: str) -> bool:
    return bool(_OVERFLOW.search(_without_quotes(message)))


def read_overflow(status: int, body: bytes) -> Overflow | None:
    if status not in OVERFLOW_STATUSES:
        return None
    error = _innermost_error(body.decode(errors="replace"))
    message_text = _without_quotes(error["message"])
    has_overflow_code = error.get("code") in _CODES or error.get("type") in _CODES
    if not (status == 413 or has_overflow_code or _OVERFLOW.search(message_text)):
        return None
    # llama.cpp gives its figures as fields.
    return Overflow(
        window=_count(error.get("n_ctx")) or _find_number(_WINDOW, message_text),
        input_limit=_find_number(_INPUT_LIMIT, message_text),
        input_tokens=_count(error.get("n_prompt_tokens")) or _find_number(_SENT, message_text),
    )


def _without_quotes(message: str) -> str:
    """The error message without anything that it quotes from the request."""
    message = _innermost_error(message)["message"][:MAX_MESSAGE_CHARS]
    return _QUOTED.sub("", _ECHOED_INPUT.split(message, maxsplit=1)[0])


def _innermost_error(text: str) -> dict[str, Any]:
    """The error object in a body, or in a gateway's message. Its `message` is always text."""
    error: dict[str, Any] = {"message": text}
    for _ in range(MAX_GATEWAYS):
        if (inner := _error_in(error["message"])) is None:
            break
        error |= inner
    return error


def _error_in(text: str) -> dict[str, Any] | None:
    before, brace, rest = text.partition("{")
    says_overflow = _OVERFLOW.search(before.replace("ContextWindowExceeded", ""))
    if says_overflow or _ECHOED_INPUT.search(before):
        return None
    with suppress(ValueError, RecursionError):
        body, _ = json.JSONDecoder().raw_decode(brace + rest)
        error: dict[str, Any] = body["error"] if isinstance(body.get("error"), dict) else body
        metadata = error.get("metadata")
        raw = metadata.get("raw") if isinstance(metadata, dict) else None  # OpenRouter
        texts = (raw, error.get("message"), error.get("error"), error.get("detail"))
        return error | {"message": next((t for t in texts if isinstance(t, str)), "")}
    return None


def _find_number(pattern: re.Pattern[str], message_text: str) -> int:
    found = pattern.search(message_text)
    return int(next(filter(None, found.groups())).replace(",", "")) if found else 0


def _count(value: object) -> int:
    return value if isinstance(value, int) and 0 < value < 10**9 else 0
