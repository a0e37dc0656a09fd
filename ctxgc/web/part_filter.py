"""Parses a transcript's filter from the URL, and builds its menus."""

from dataclasses import dataclass
from enum import StrEnum

from django.http import QueryDict

from ctxgc.engine.values import Fate, Role, State
from ctxgc.queries.part_filter import PartFilter
from ctxgc.web.request import enum_param, int_param

SIZES = (100, 500, 2_000, 10_000)


@dataclass(frozen=True, slots=True)
class Menu:
    name: str
    chosen: object
    options: list[tuple[object, str]]


def parse_part_filter(values: QueryDict) -> PartFilter:
    return PartFilter(
        role=enum_param(values, "role", Role),
        tool=values.get("tool") or None,
        state=enum_param(values, "state", State),
        fate=enum_param(values, "fate", Fate),
        size=int_param(values, "size"),
    )


def filter_menus(part_filter: PartFilter, tools: list[str]) -> list[Menu]:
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
