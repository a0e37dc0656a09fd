"""Runs and sessions, in lines for a terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from ctxgc.engine.plan import Concession
from ctxgc.engine.pressure import Health
from ctxgc.engine.values import Fate
from ctxgc.models import Run
from ctxgc.queries.lookups import get_session


def printable(text: str) -> str:
    """Users' text must not move the cursor or start a new line."""
    return "".join(c if c.isprintable() else " " for c in text)


def contents(rows: Mapping[str, int]) -> str:
    """Of a backup, from the number of rows in each table."""
    counts = {noun: rows.get(f"ctxgc_{noun}", 0) for noun in ("session", "message", "user")}
    return ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())


def describe(run: Run) -> str:
    moved = run.records.values_list("fate", "new_fate")
    fates = tally(new for old, new in moved if old != new)
    return f"Run {run.number}: {run.tokens_before:,} → {run.tokens_after:,} tokens ({fates})."


def tally(fates: Iterable[str]) -> str:
    counts = Counter(fates)
    words = {Fate.LIVE: "brought back"}
    return (
        ", ".join(f"{counts[f]:,} {words.get(f, f)}" for f in Fate if counts[f]) or "no part moved"
    )


def warnings(session_id: str, run: Run | None = None) -> Iterator[str]:
    yield from (Concession[name].value for name in (run.concessions if run else ()))
    if advice := Health(get_session(session_id).health).advice:
        yield advice
