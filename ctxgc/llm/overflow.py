"""Recognising a provider's error which says that a request was too large for the model.

An error may quote the request, so only the provider's own words are read.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

STATUSES = (400, 413, 422)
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
_ECHO = re.compile(r"""input_value=|['"](?:input|messages|content|text|body)['"]: """)
_QUOTED = re.compile(r"""(?<!\w)'[^\n]*?'(?!\w)|"(?:\\.|[^"\\])*"|`[^`]*`|“[^”]*”""")
_FIGURE = r"(\d{1,3}(?:,\d{3}){1,2}|\d{3,9})\b"
_WINDOW = re.compile(
    r"(?:context (?:length|size|window) (?:is |of |\()(?:only )?|model token limit: "
    rf"|model length of |\d \+ \d+ > ){_FIGURE}"
)
_INPUT_LIMIT = re.compile(
    rf"(?:prompt length is |limit of |tokens > |allowed \(|length should be \[\d+, ?){_FIGURE}"
)
_SENT = re.compile(
    r"(?:resulted in |too long: |token count (?:\(|of )|context limit: |contains )"
    rf"{_FIGURE}|{_FIGURE} (?:in the messages|input tokens|of text input)"
)


@dataclass(frozen=True, slots=True)
class Overflow:
    """The figures that the provider gave; 0 for one that it did not."""

    window: int = 0  # for the input and the reply together
    input_limit: int = 0
    input_tokens: int = 0


def is_overflow(message: str) -> bool:
    return bool(_OVERFLOW.search(_own_words(message)))


def read_overflow(status: int, body: bytes) -> Overflow | None:
    if status not in STATUSES:
        return None
    error = _innermost_error(body.decode(errors="replace"))
    words = _own_words(error["message"])
    coded = error.get("code") in _CODES or error.get("type") in _CODES
    if not (status == 413 or coded or _OVERFLOW.search(words)):
        return None
    # llama.cpp gives its figures as fields.
    return Overflow(
        window=_count(error.get("n_ctx")) or _figure(_WINDOW, words),
        input_limit=_figure(_INPUT_LIMIT, words),
        input_tokens=_count(error.get("n_prompt_tokens")) or _figure(_SENT, words),
    )


def _own_words(message: str) -> str:
    message = _innermost_error(message)["message"][:MAX_MESSAGE_CHARS]
    return _QUOTED.sub("", _ECHO.split(message, maxsplit=1)[0])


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
    if _ECHO.search(before) or _OVERFLOW.search(before.replace("ContextWindowExceeded", "")):
        return None
    with suppress(ValueError, RecursionError):
        body, _ = json.JSONDecoder().raw_decode(brace + rest)
        error: dict[str, Any] = body["error"] if isinstance(body.get("error"), dict) else body
        metadata = error.get("metadata")
        raw = metadata.get("raw") if isinstance(metadata, dict) else None  # OpenRouter
        texts = (raw, error.get("message"), error.get("error"), error.get("detail"))
        return error | {"message": next((t for t in texts if isinstance(t, str)), "")}
    return None


def _figure(pattern: re.Pattern[str], words: str) -> int:
    found = pattern.search(words)
    return int(next(filter(None, found.groups())).replace(",", "")) if found else 0


def _count(value: object) -> int:
    return value if isinstance(value, int) and 0 < value < 10**9 else 0
