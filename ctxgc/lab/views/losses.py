"""What a policy lost in an experiment: the list, and one loss in detail."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ctxgc.engine.plain_text import shorten
from ctxgc.errors import NotFound
from ctxgc.lab.results import (
    LossList,
    NumberedLoss,
    QuotedPart,
    contender_at,
    get_experiment,
    get_subject,
    lacks_essentials,
    outcomes_of,
    read_quotes,
    subjects_of,
    title_of,
)
from ctxgc.lab.scoring.losses import Loss, LossKind, locate_loss
from ctxgc.web.params import ConsoleRequest, enum_param, int_param, paginate

CONTEXT_CHARS = 700
MAX_MARKED_CHARS = 6_000


@dataclass(frozen=True, slots=True)
class MarkedExcerpt:
    """A highlighted span of a part, with the text before and after it."""

    quoted: QuotedPart
    before: str
    marked: str
    after: str


@require_safe
def losses(request: ConsoleRequest, id: int, place: int) -> HttpResponse:
    experiment = get_experiment(id)
    contender, wanted = contender_at(experiment, place), int_param(request.GET, "conversation")
    kind = enum_param(request.GET, "kind", LossKind)
    subjects = list(subjects_of(experiment))
    chosen = [subject for subject in subjects if wanted in (None, subject.number)]
    found: Any = LossList(chosen, place, kind)
    page = paginate(request, found)
    values = {
        "in_lab": True,
        "experiment": experiment,
        "contender": contender,
        "place": place,
        "page": page,
        "lines": _with_titles_and_quotes(list(page)),
        "kind": kind,
        "kinds": list(LossKind),
        "unmeasured": lacks_essentials(experiment),
        "wanted": wanted,
        "conversations": [(subject.number, title_of(subject)) for subject in subjects],
    }
    fragment = "#results" if request.htmx.target == "results" else ""
    return render(request, f"lab/losses.html{fragment}", values)


@require_safe
def loss(
    request: ConsoleRequest, id: int, place: int, conversation: int, number: int
) -> HttpResponse:
    experiment = get_experiment(id)
    contender, subject = contender_at(experiment, place), get_subject(experiment, conversation)
    outcome = outcomes_of(subject, [place])[place]
    if not 1 <= number <= len(outcome.losses):
        raise NotFound("there is no such loss")
    loss = outcome.losses[number - 1]
    quotes = read_quotes(subject, [loss.needed_by, loss.source])
    source, quote = quotes[loss.source], _lost_text(loss, quotes[loss.quoted])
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
        "quote": shorten(_quote_with_tool(loss, quotes[loss.quoted]), 160),
        "size": outcome.sizes[loss.turn - 1],
        "reply": [
            _excerpt(quoted, *((loss.start, loss.end) if at == loss.quoted else (0, 0)))
            for at, quoted in quotes.items()
            if at.message == loss.needed_by.message
        ],
        "source": [_excerpt(source, *locate_loss(loss.kind, quote, source.text or ""))],
    }
    return render(request, "lab/loss.html", values)


def _with_titles_and_quotes(listed: list[NumberedLoss]) -> list[tuple[NumberedLoss, str, str]]:
    lines = []
    for subject, group in groupby(listed, lambda each: each.subject):
        entries = list(group)
        quotes = read_quotes(subject, [each.loss.quoted for each in entries])
        for each in entries:
            quote = shorten(_quote_with_tool(each.loss, quotes[each.loss.quoted]), 200)
            lines.append((each, title_of(subject), quote))
    return lines


def _lost_text(loss: Loss, quoted: QuotedPart) -> str:
    return (quoted.text or "")[loss.start : loss.end]


def _quote_with_tool(loss: Loss, quoted: QuotedPart) -> str:
    """The lost text, prefixed with the tool's name if the loss is an action."""
    named = loss.kind is LossKind.ACTION and quoted.tool and quoted.text is not None
    return f"{quoted.tool} {_lost_text(loss, quoted)}" if named else _lost_text(loss, quoted)


def _excerpt(quoted: QuotedPart, start: int, end: int) -> MarkedExcerpt:
    text, end = quoted.text or "", min(end, start + MAX_MARKED_CHARS)
    first, last = max(0, start - CONTEXT_CHARS), end + CONTEXT_CHARS
    before = "…" * (first > 0) + text[first:start]
    return MarkedExcerpt(quoted, before, text[start:end], text[end:last] + "…" * (last < len(text)))
