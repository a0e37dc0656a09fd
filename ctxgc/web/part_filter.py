"""A transcript's filter, in a URL and as a form."""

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


def menus(wanted: PartFilter, tools: list[str]) -> list[Menu]:
    """Whatever the URL asks for is among the options, so that the form never hides a filter."""
    names = sorted({*tools, *filter(None, [wanted.tool])})
    sizes = sorted({*SIZES, *filter(None, [wanted.size])})
    return [
        Menu("role", wanted.role, _options(Role)),
        Menu("tool", wanted.tool, [(name, name) for name in names]),
        Menu("state", wanted.state, _options(State)),
        Menu("fate", wanted.fate, _options(Fate)),
        Menu("size", wanted.size, [(size, f"{size:,}+ tokens") for size in sizes]),
    ]


def _options(values: type[StrEnum]) -> list[tuple[object, str]]:
    return [(value, value.capitalize()) for value in values]
