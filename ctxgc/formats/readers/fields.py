"""Read typed fields from imported records. A wrong type raises BadInput that names the field."""

from collections.abc import Callable, Sequence
from typing import Any

from ctxgc.engine.tokens import replace_surrogates
from ctxgc.errors import BadInput
from ctxgc.formats.jsontext import json_type_name
from ctxgc.formats.values import FileRecord, Json


def as_object(value: Any, what: str = "a message") -> Json:
    if not isinstance(value, dict):
        raise BadInput(f"{what} must be an object, not {json_type_name(value)}")
    return value


def get_dict(record: Json, key: str) -> Json:
    return {} if record.get(key) is None else as_object(record[key], f'"{key}"')


def get_list(record: Json, key: str) -> list[Any]:
    value = record.get(key)
    if not isinstance(value, list | None):
        raise BadInput(f'"{key}" must be a list, not {json_type_name(value)}')
    return value or []


def get_dicts(record: Json, key: str) -> list[Json]:
    return [as_object(item, f'an item of "{key}"') for item in get_list(record, key)]


def as_list(value: Any) -> list[Any]:
    """Wrap a single item in a list. None gives an empty list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def get_text(record: Json, key: str) -> str:
    value = record.get(key)
    if not isinstance(value, str | None):
        raise BadInput(f'"{key}" must be text, not {json_type_name(value)}')
    return value or ""


def dig(value: Any, *path: str) -> Any:
    """The value at a path of keys, or None if any step is missing."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def get_str(value: Any, *keys: str) -> str:
    """The first of these fields that is a non-empty string or an integer, as a string."""
    for key in keys if isinstance(value, dict) else ():
        if isinstance(found := value.get(key), str | int) and found != "":
            return replace_surrogates(str(found))
    return ""


def without_keys(record: Json, *keys: str) -> Json:
    return {key: value for key, value in record.items() if key not in keys}


def number_records(values: Sequence[Any], noun: str = "message") -> list[FileRecord]:
    return [FileRecord(f"{noun} {number}", value) for number, value in enumerate(values, 1)]


def most_match(values: Sequence[Any], test: Callable[[Json], bool]) -> bool:
    """Whether at least half of the objects pass, so stray records can't decide a format."""
    passed = [test(value) for value in values if isinstance(value, dict)]
    return any(passed) and 2 * sum(passed) >= len(passed)
