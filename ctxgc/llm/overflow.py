"""Recognising a provider's word that a request was too large for the model."""

import re
from dataclasses import dataclass

_OVERFLOW = re.compile(
    r"context.(length|size|window|limit)|maximum context|(prompt|input) is too (long|large)"
    r"|too many (input )?tokens|input token count|input tokens exceed|exceed_context",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r'(?:"n_ctx": ?|context length is |limit of |> |allowed \(|context size \()(\d{3,9})'
)
_SENT = re.compile(
    r'(?:"n_prompt_tokens": ?|resulted in |too long: |token count \(|context limit: )(\d{3,9})'
    r"|(\d{3,9}) (?:in the messages|input tokens)"
)


@dataclass(frozen=True, slots=True)
class Overflow:
    """The figures that the provider gave; 0 for one that it did not."""

    window: int = 0
    input_tokens: int = 0


def is_overflow(text: str) -> bool:
    return bool(_OVERFLOW.search(text))


def read_overflow(status: int, body: bytes) -> Overflow | None:
    text = body[:10_000].decode(errors="replace").replace("\\u003e", ">")
    if status not in (400, 413, 422) or not is_overflow(text):
        return None
    window, sent = _WINDOW.search(text), _SENT.search(text)
    return Overflow(int(window[1]) if window else 0, int(sent[1] or sent[2]) if sent else 0)
