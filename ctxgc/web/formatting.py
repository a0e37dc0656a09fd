"""Formats runs, numbers and times for people to read."""

from collections.abc import Mapping
from datetime import datetime

from django.utils import timezone

from ctxgc.engine.plain_text import pluralize, shorten
from ctxgc.engine.plan import Concession
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Fate
from ctxgc.formats.jsontext import dumps
from ctxgc.lab.scoring.verdict import format_dollars
from ctxgc.models import Clearing, Run
from ctxgc.models.log import MAX_DEPTH_PREFIX, OVERRIDE_PREFIX

TRIGGER_LABELS = {
    Trigger.BUDGET: "Budget reached",
    Trigger.FRACTION: "Share of window",
    Trigger.TOKENS: "Token count",
    Trigger.MESSAGES: "Message count",
    Trigger.EXPIRY: "Expiry",
    Trigger.CHUNK: "Chunk filled",
    Trigger.IDLE: "Idle",
    Trigger.SUMMARY: "New summary",
    Trigger.STATE: "State",
    Trigger.REREAD: "A read was needed again",
    Trigger.MANUAL: "On request",
    Trigger.COLLECTION: "After a collection",
}

NOTHING_TO_COLLECT = (
    "Nothing to collect: the payload is as small as a collection would leave it."
    " A smaller budget goes deeper."
)


def as_sentence(text: str) -> str:
    """Capitalize an error message and end it with a full stop."""
    return text and f"{text[0].upper()}{text[1:].removesuffix('.')}."


def concession_texts(run: Run | None) -> list[str]:
    return [Concession[name].value for name in (run.concessions if run else ())]


def setting_changes(run: Run) -> list[tuple[str, str, str]]:
    """Each setting that the run changed: its name, and its value before and after."""
    return [
        (_setting_name(name), _setting_value(name, before), _setting_value(name, after))
        for name, (before, after) in dict(run.settings_changed).items()
    ]


def settings_sentence(run: Run) -> str:
    """Such as "Budget: default → 3,000.", or nothing."""
    return " ".join(
        f"{name}: {shorten(before, 60)} → {shorten(after, 60)}."
        for name, before, after in setting_changes(run)
    )


def _setting_name(name: str) -> str:
    if name.startswith(MAX_DEPTH_PREFIX):
        return f"Max depth of part {name.removeprefix(MAX_DEPTH_PREFIX)}"
    if name.startswith(OVERRIDE_PREFIX):
        return f"Override {name.removeprefix(OVERRIDE_PREFIX)}"
    return "Limit learnt from the provider" if name == "ceiling" else name.capitalize()


def _setting_value(name: str, value: object) -> str:
    match value:
        case None:
            return "default"
        case bool():
            return "yes" if value else "no"
        case int():
            return "none" if name == "ceiling" and not value else f"{value:,}"
        case str():
            return (f"“{value}”" if name == "title" else value) if value else "none"
        case list():
            return ", ".join(map(str, value)) or "none"
    return dumps(value)


def usage(run: Run) -> str:
    """The summarizer's input and output tokens, and their cost."""
    if not (run.input_tokens or run.output_tokens):
        return ""
    cost = "price unknown" if run.cost is None else money(run.cost)
    return f"{run.input_tokens:,} tokens in, {run.output_tokens:,} out, {cost}"


def cleared(clearing: Clearing) -> str:
    return f"{pluralize(clearing.record_count, 'record')} of {pluralize(clearing.run_count, 'run')}"


def rounded(number: int) -> str:
    """Abbreviate a number: 12,345 becomes "12.3k"."""
    for unit, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(number) >= 0.9995 * size:
            return f"{number / size:.3g}{unit}".replace("-", "−")
    return str(number).replace("-", "−")


def describe_moves(moves: Mapping[Fate, int]) -> str:
    verbs = {Fate.LIVE: "brought back"}
    return ", ".join(f"{moves[fate]:,} {verbs.get(fate, fate)}" for fate in Fate if fate in moves)


def describe_outcome(run: Run, moves: dict[Fate, int]) -> str:
    if run.reclaimed:
        size = f"went from {run.tokens_before:,} to {run.tokens_after:,} tokens"
    else:
        size = f"stays at {run.tokens_after:,} tokens"
    over = f" That is over the budget of {run.budget:,}." if run.over_budget else ""
    return f"The payload {size}{f' ({describe_moves(moves)})' if moves else ''}.{over}"


def ago(time: datetime) -> str:
    minutes = int((timezone.now() - time).total_seconds() // 60)
    if minutes < 1:
        return "just now"
    if minutes < 60:
        return f"{minutes} min ago"
    if minutes < 48 * 60:
        return f"{minutes // 60} h ago"
    return f"{time.day} {time:%b %Y}"


def ahead(time: datetime) -> str:
    """A future time as a clock time, which unlike "in 5 min" stays true on an open page."""
    now = timezone.now()
    day = "" if time.date() == now.date() else f" on {time.day} {time:%b}"
    return f"at {time:%H:%M:%S} UTC{day}" if time > now else "now"


def money(amount: float | None) -> str:
    return "Unknown" if amount is None else format_dollars(amount)


def duration(milliseconds: int) -> str:
    return f"{milliseconds} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"
