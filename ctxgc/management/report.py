"""Runs and sessions, in lines for a terminal."""

from collections.abc import Iterator, Mapping

from ctxgc.engine.pressure import Health
from ctxgc.engine.values import Fate
from ctxgc.models import Run
from ctxgc.queries.lookups import get_session
from ctxgc.queries.runs import moves_of
from ctxgc.web import wording


def printable(text: str) -> str:
    """Users' text must not move the cursor or start a new line."""
    return "".join(c if c.isprintable() else " " for c in text)


def contents(rows: Mapping[str, int]) -> str:
    """Of a backup, from the number of rows in each table."""
    counts = {noun: rows.get(f"ctxgc_{noun}", 0) for noun in ("session", "message", "user")}
    return ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())


def describe(run: Run) -> str:
    fates = tally(moves_of(run))
    sizes = f"Run {run.number}: {run.tokens_before:,} → {run.tokens_after:,} tokens ({fates})."
    return printable(f"{sizes} {wording.settings_sentence(run)}".strip())


def tally(moves: Mapping[Fate, int]) -> str:
    return wording.moved(moves) or "no part moved"


def warnings(session_id: str, run: Run | None = None) -> Iterator[str]:
    yield from wording.concessions(run)
    if advice := Health(get_session(session_id).health).advice:
        yield advice
