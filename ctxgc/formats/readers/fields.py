"""Read typed fields from imported records. A wrong type raises BadInput that names the field."""

from collections.abc import Callable, Sequence
from typing import Any

from ctxgc.engine.tokens import well_formed
from ctxgc.errors import BadInput
from ctxgc.formats.jsontext import kind_of
from ctxgc.formats.values import Json, Record


def as_object(value: Any, what: str = "a message") -> Json:
    if not isinstance(value, dict):
        raise BadInput(f"{what} must be an object, not {kind_of(value)}")
    return value


def object_in(record: Json, key: str) -> Json:
    return {} if record.get(key) is None else as_object(record[key], f'"{key}"')


def list_in(record: Json, key: str) -> list[Any]:
    value = record.get(key)
    if not isinstance(value, list | None):
        raise BadInput(f'"{key}" must be a list, not {kind_of(value)}')
    return value or []


def objects_in(record: Json, key: str) -> list[Json]:
    return [as_object(item, f'an item of "{key}"') for item in list_in(record, key)]


def listed(value: Any) -> list[Any]:
    """Wrap a single item in a list. None gives an empty list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def text_in(record: Json, key: str) -> str:
    value = record.get(key)
    if not isinstance(value, str | None):
        raise BadInput(f'"{key}" must be text, not {kind_of(value)}')
    return value or ""


def dig(value: Any, *path: str) -> Any:
    """The value at a path of keys, or None if any step is missing."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def label(value: Any, *keys: str) -> str:
    """The first of these fields that is a non-empty string or an integer, as a string."""
    for key in keys if isinstance(value, dict) else ():
        if isinstance(found := value.get(key), str | int) and found != "":
            return well_formed(str(found))
    return ""


def without(record: Json, *keys: str) -> Json:
    return {key: value for key, value in record.items() if key not in keys}


def numbered(values: Sequence[Any], noun: str = "message") -> list[Record]:
    return [Record(f"{noun} {number}", value) for number, value in enumerate(values, 1)]


def mostly(values: Sequence[Any], test: Callable[[Json], bool]) -> bool:
    """Whether at least half of the objects pass, so stray records can't decide a format."""
    passed = [test(value) for value in values if isinstance(value, dict)]
    return any(passed) and 2 * sum(passed) >= len(passed)
