"""The lab's results, in lines for a terminal."""

from collections.abc import Iterator
from dataclasses import asdict

from ctxgc.engine.lab.losses import Loss
from ctxgc.engine.lab.recording import Recording
from ctxgc.engine.lab.trials import Contender, Method
from ctxgc.engine.lab.verdict import Verdict, dollars
from ctxgc.engine.prose import shorten
from ctxgc.management.report import printable

HEADINGS = (
    *("Policy", "Budget", "Peak", "Runs", "Names lost", "Passages lost"),
    *("Cache read", "Written", "Uncached", "Summaries", "Cost", "Ratio", "Faults"),
)


def table(verdict: Verdict) -> Iterator[str]:
    rows = [HEADINGS, *(_row(verdict, contender) for contender in verdict.scores)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures, faults in rows:
        aligned = map(str.rjust, figures, widths[1:])
        yield "  ".join([name.ljust(widths[0]), *aligned, faults]).rstrip()


def describe_loss(recording: Recording, loss: Loss) -> str:
    quote = shorten(recording.text(loss.needed_by)[loss.start : loss.end], 80)
    removal = loss.removal
    cause = f", {removal.fate} by run {removal.run} ({removal.reason})" if removal else ""
    return (
        f"turn {loss.turn}, message {loss.needed_by.message}: {loss.kind} “{printable(quote)}”,"
        f" last in message {loss.source.message}{cause}"
    )


def _row(verdict: Verdict, contender: Contender) -> tuple[str, ...]:
    score, bill = verdict.scores[contender], verdict.scores[contender].bill
    faults = asdict(score.faults) | {"over_window": score.overflows}
    own = "-" if contender.method is Method.NONE else "own"
    return (
        contender.name,
        f"{contender.budget:,}" if contender.budget else own,
        f"{score.peak:,}",
        f"{score.runs:,}" if contender.method is Method.POLICY else "-",
        *(f"{demand.percent:.1f}%" for demand in (score.names, score.passages)),
        *(f"{tokens:,}" for tokens in (bill.read, bill.written, bill.plain)),
        dollars(score.summarizer_dollars) if score.summarizer_tokens else "-",
        dollars(score.dollars),
        f"{verdict.ratio(contender):.2f}",
        ", ".join(f"{name.replace('_', ' ')} {n:,}" for name, n in faults.items() if n) or "none",
    )
