"""The README's plot: what each policy loses against what it costs, as SVG."""

import math
from itertools import groupby
from typing import NamedTuple
from xml.sax.saxutils import escape

WIDTH, HEIGHT = 860, 360
PANEL_WIDTH, PANEL_HEIGHT, TOP = 350, 240, 66
INK, FAINT = "#30343f", "#e3e5ea"
COLOURS = ("#4f46e5", "#c2570c")


class Point(NamedTuple):
    policy: str
    budget: int
    cost: float
    names: float
    passages: float


def draw(points):
    policies = list(dict.fromkeys(point.policy for point in points))
    colours = dict(zip(policies, COLOURS, strict=False))
    legend = [
        _dot(66 + 190 * n, 20, colour) + _text(77 + 190 * n, 24, policy, "start")
        for n, (policy, colour) in enumerate(colours.items())
    ]
    shapes = [
        f'<rect width="{WIDTH}" height="{HEIGHT}" rx="8" fill="#fff"/>',
        *legend,
        *_panel(points, colours, 60, "names", "Names missing when the agent next used them"),
        *_panel(points, colours, 485, "passages", "Passages missing when it next used them"),
    ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" role="img"'
        ' font-family="system-ui, sans-serif" font-size="12">'
        "<title>Losses against cost, at three budgets. Lower and further left is better.</title>"
    )
    return "\n".join([opening, *shapes, "</svg>\n"])


def _panel(points, colours, left, figure, title):
    dearest = math.ceil(2 * max(1, *(point.cost for point in points)) + 0.1) / 2
    step = max(1, math.ceil(max(getattr(point, figure) for point in points) / 5))

    def place(cost, lost):
        x, y = cost / dearest * PANEL_WIDTH, (1 - lost / (5 * step)) * PANEL_HEIGHT
        return round(left + x, 1), round(TOP + y, 1)

    yield _text(left, TOP - 14, title, "start", ' font-weight="600"')
    for lost in range(0, 6 * step, step):
        x, y = place(0, lost)
        yield _line([(x, y), place(dearest, lost)], FAINT) + _text(x - 7, y + 4, f"{lost}%", "end")
    for half in range(int(2 * dearest) + 1):
        yield _text(place(half / 2, 0)[0], TOP + PANEL_HEIGHT + 18, f"{half / 2:g}×")
    yield _line([place(1, 0), place(1, 5 * step)], INK, ' stroke-dasharray="3 4"')
    caption = "Cost with prompt caching, against sending everything"
    yield _text(left + PANEL_WIDTH / 2, TOP + PANEL_HEIGHT + 38, caption)
    ordered = sorted(points, key=lambda point: (list(colours).index(point.policy), point.budget))
    for policy, own in groupby(ordered, lambda point: point.policy):
        places = {point.budget: place(point.cost, getattr(point, figure)) for point in own}
        yield _line(places.values(), colours[policy], ' stroke-width="1.5"')
        for n, (budget, (x, y)) in enumerate(places.items()):
            dx, dy, anchor = ((-8, 2, "end"), (4, -8, "start"), (9, -2, "start"))[min(n, 2)]
            label = _text(x + dx, y + dy, f"{budget // 1000}k", anchor)
            yield _dot(x, y, colours[policy]) + label


def _dot(x, y, colour):
    return f'<circle cx="{x}" cy="{y}" r="4.5" fill="{colour}"/>'


def _line(places, colour, more=""):
    points = " ".join(f"{x},{y}" for x, y in places)
    return f'<polyline points="{points}" fill="none" stroke="{colour}"{more}/>'


def _text(x, y, text, anchor="middle", more=""):
    return (
        f'<text x="{x:g}" y="{y:g}" fill="{INK}" text-anchor="{anchor}"{more}>{escape(text)}</text>'
    )
