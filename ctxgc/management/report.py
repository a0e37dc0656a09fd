"""Runs and sessions, in lines for a terminal."""

from collections.abc import Mapping

from ctxgc.engine.plain_text import pluralize
from ctxgc.engine.values import Fate
from ctxgc.models import Run
from ctxgc.sessions.log import fate_counts
from ctxgc.web import formatting


def printable(text: str) -> str:
    """Replace control characters, so that users' text can't move the cursor or break the line."""
    return "".join(c if c.isprintable() else " " for c in text)


def describe_backup(rows: Mapping[str, int]) -> str:
    """Describe a backup, given the number of rows in each table."""
    counts = {noun: rows.get(f"ctxgc_{noun}", 0) for noun in ("session", "message", "user")}
    return ", ".join(pluralize(count, noun) for noun, count in counts.items())


def describe_run(run: Run) -> str:
    fates = describe_fates(fate_counts(run))
    sizes = f"Run {run.number}: {run.tokens_before:,} → {run.tokens_after:,} tokens ({fates})."
    return printable(f"{sizes} {formatting.settings_sentence(run)}".strip())


def describe_fates(moves: Mapping[Fate, int]) -> str:
    return formatting.describe_moves(moves) or "no part moved"
