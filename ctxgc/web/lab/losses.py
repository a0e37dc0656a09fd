"""A contender's losses, and one of them at its turn."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ctxgc.engine.lab.losses import Loss, Lost, locate
from ctxgc.engine.prose import shorten
from ctxgc.errors import NotFound
from ctxgc.queries.lab.quotes import Quoted, read_quotes
from ctxgc.queries.lab.results import (
    Listed,
    Losses,
    contender_at,
    get_experiment,
    get_subject,
    outcomes_of,
    subjects_of,
    title_of,
)
from ctxgc.web.request import Request, choice, number, page_of

AROUND_CHARS = 700
MOST_MARKED_CHARS = 6_000


@dataclass(frozen=True, slots=True)
class Excerpt:
    """A part, around what is marked in it."""

    quoted: Quoted
    before: str
    marked: str
    after: str


@require_safe
def losses(request: Request, id: int, place: int) -> HttpResponse:
    experiment = get_experiment(id)
    contender, wanted = contender_at(experiment, place), number(request.GET, "conversation")
    kind = choice(request.GET, "kind", Lost)
    subjects = list(subjects_of(experiment))
    chosen = [subject for subject in subjects if wanted in (None, subject.number)]
    found: Any = Losses(chosen, place, kind)
    page = page_of(request, found)
    values = {
        "in_lab": True,
        "experiment": experiment,
        "contender": contender,
        "place": place,
        "page": page,
        "lines": _quoting(list(page)),
        "kind": kind,
        "wanted": wanted,
        "conversations": [(subject.number, title_of(subject)) for subject in subjects],
    }
    part = "#results" if request.htmx.target == "results" else ""
    return render(request, f"lab/losses.html{part}", values)


@require_safe
def loss(request: Request, id: int, place: int, conversation: int, number: int) -> HttpResponse:
    experiment = get_experiment(id)
    contender, subject = contender_at(experiment, place), get_subject(experiment, conversation)
    outcome = outcomes_of(subject, [place])[place]
    if not 1 <= number <= len(outcome.losses):
        raise NotFound("there is no such loss")
    loss = outcome.losses[number - 1]
    quotes = read_quotes(subject, [loss.needed_by, loss.source])
    reply, source = quotes[loss.needed_by], quotes[loss.source]
    quote = _quote(loss, reply)
    values = {
        "in_lab": True,
        "experiment": experiment,
        "contender": contender,
        "place": place,
        "subject": subject,
        "title": title_of(subject),
        "loss": loss,
        "number": number,
        "count": len(outcome.losses),
        "quote": shorten(quote, 160),
        "size": outcome.sizes[loss.turn - 1],
        "reply": [
            _excerpt(quoted, *((loss.start, loss.end) if quoted is reply else (0, 0)))
            for quoted in quotes.values()
            if quoted.message == reply.message
        ],
        "source": [_excerpt(source, *locate(loss.kind, quote, source.text or ""))],
    }
    return render(request, "lab/loss.html", values)


def _quoting(listed: list[Listed]) -> list[tuple[Listed, str, str]]:
    """Each with its conversation's title and what was lost."""
    lines = []
    for subject, group in groupby(listed, lambda each: each.subject):
        own = list(group)
        quotes = read_quotes(subject, [each.loss.needed_by for each in own])
        for each in own:
            quote = shorten(_quote(each.loss, quotes[each.loss.needed_by]), 200)
            lines.append((each, title_of(subject), quote))
    return lines


def _quote(loss: Loss, reply: Quoted) -> str:
    return (reply.text or "")[loss.start : loss.end]


def _excerpt(quoted: Quoted, start: int, end: int) -> Excerpt:
    text, end = quoted.text or "", min(end, start + MOST_MARKED_CHARS)
    first, last = max(0, start - AROUND_CHARS), end + AROUND_CHARS
    before = "…" * (first > 0) + text[first:start]
    return Excerpt(quoted, before, text[start:end], text[end:last] + "…" * (last < len(text)))
