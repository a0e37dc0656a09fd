"""Tools declared with `defer_loading`. The model sees one only while a reference to it is sent."""

from collections.abc import Iterator
from typing import Any

from ctxgc.engine.values import Kind, Part


def loaded_by(part: Part) -> set[str]:
    """The tools that a result refers to, whether the client searched for them or the provider."""
    return set(_references(part.body)) if part.kind in (Kind.TOOL_RESULT, Kind.OPAQUE) else set()


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _references(item)
    elif isinstance(value, dict) and value.get("type") == "tool_reference":
        yield str(value.get("tool_name") or value.get("name"))
    elif isinstance(value, dict) and value.get("type") != "tool_removal":
        yield from _references([value.get(key) for key in ("content", "tool_references", "tool")])
