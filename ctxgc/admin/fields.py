"""A JSON form field that rejects values that the database can't store or a page can't show."""

import json
from typing import Any

from django import forms

from ctxgc.errors import BadInput
from ctxgc.formats.jsontext import dumps, sanitize_json


class _StorableDecoder(json.JSONDecoder):
    def decode(self, text: str, *_: Any) -> Any:
        try:
            value = super().decode(text)
            if sanitize_json(value) == value and "\\u0000" not in dumps(value).replace("\\\\", ""):
                return value
        except (BadInput, RecursionError, ValueError):
            pass
        raise json.JSONDecodeError("not storable", text, 0)  # JSONField makes this a form error


class StorableJSON(forms.JSONField):
    default_error_messages = {
        "invalid": "Enter valid JSON, with no NUL, half character, NaN or very deep nesting."
    }

    def __init__(self, **options: Any) -> None:
        options["decoder"] = _StorableDecoder
        super().__init__(**options)
