"""JSON encoding that copes with NUL and lone surrogates, which real transcripts contain."""

import json
import math
from typing import Any

import msgspec

from ctxgc.engine.tokens import SURROGATE, replace_surrogates
from ctxgc.errors import BadInput

MAX_NESTING = 100

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def dumps(value: Any, indent: int | None = None) -> str:
    """Lossless JSON that is safe to encode and to store."""
    text = json.dumps(value, ensure_ascii=False, indent=indent) if indent else _compact(value)
    return text if text.isascii() else SURROGATE.sub(lambda m: f"\\u{ord(m[0]):04x}", text)


def loads(text: str) -> Any:
    """As `json.loads`, in a third of the time."""
    try:
        return msgspec.json.decode(text)
    except ValueError:  # it may only have a lone surrogate, or NaN
        return json.loads(text)


def to_json_bytes(value: Any) -> bytes:
    """For a whole request or payload. It is several times as fast as `dumps`."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # msgspec takes no lone surrogate
        return dumps(value).encode()


def from_json_bytes(content: bytes) -> Any:
    """Raises ValueError for what is not JSON, and so for NaN and infinity."""
    try:
        return msgspec.json.decode(content)
    except ValueError:  # it may only have a lone surrogate or a byte order mark
        json.dumps(value := json.loads(content), allow_nan=False)
        return value


def sanitize_json(value: Any, depth: int = 0) -> Any:
    """A copy with lone surrogates replaced. Rejects NaN, infinity and deep nesting."""
    if isinstance(value, str):
        return replace_surrogates(value)
    if isinstance(value, dict | list):
        if depth >= MAX_NESTING:
            raise BadInput(f"nested more than {MAX_NESTING} levels deep")
        if isinstance(value, list):
            return [sanitize_json(item, depth + 1) for item in value]
        return {
            replace_surrogates(key): sanitize_json(item, depth + 1) for key, item in value.items()
        }
    if isinstance(value, float) and not math.isfinite(value):
        raise BadInput(f"{value} is not a JSON number")
    return value


def json_type_name(value: Any) -> str:
    """The JSON type of a value, for error messages."""
    kinds = {dict: "an object", list: "a list", str: "text", bool: "true or false"}
    return "null" if value is None else kinds.get(type(value), "a number")
