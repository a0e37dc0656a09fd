"""Parses a transcript's filter from the URL, and builds its menus."""

from dataclasses import dataclass
from enum import StrEnum

from django.http import QueryDict

from ctxgc.engine.values import Fate, Role, State
from ctxgc.queries.part_filter import PartFilter
from ctxgc.web.request import choice, number

SIZES = (100, 500, 2_000, 10_000)


@dataclass(frozen=True, slots=True)
class Menu:
    name: str
    chosen: object
    options: list[tuple[object, str]]


def read_filter(values: QueryDict) -> PartFilter:
    return PartFilter(
        role=choice(values, "role", Role),
        tool=values.get("tool") or None,
        state=choice(values, "state", State),
        fate=choice(values, "fate", Fate),
        size=number(values, "size"),
    )


def menus(part_filter: PartFilter, tools: list[str]) -> list[Menu]:
    """The menus always include the URL's values, so that every active filter is visible."""
    names = sorted({*tools, *filter(None, [part_filter.tool])})
    sizes = sorted({*SIZES, *filter(None, [part_filter.size])})
    return [
        Menu("role", part_filter.role, _options(Role)),
        Menu("tool", part_filter.tool, [(name, name) for name in names]),
        Menu("state", part_filter.state, _options(State)),
        Menu("fate", part_filter.fate, _options(Fate)),
        Menu("size", part_filter.size, [(size, f"{size:,}+ tokens") for size in sizes]),
    ]


def _options(values: type[StrEnum]) -> list[tuple[object, str]]:
    return [(value, value.capitalize()) for value in values]
