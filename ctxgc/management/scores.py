"""The lab's results, in lines for a terminal."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

from ctxgc.engine.lab.losses import Loss, LossKind
from ctxgc.engine.lab.recording import Recording
from ctxgc.engine.lab.trials import Contender, Method
from ctxgc.engine.lab.verdict import Verdict, format_dollars
from ctxgc.engine.prose import shorten
from ctxgc.management.report import printable

SCORE_HEADINGS = (*(f"{kind.title()}s lost" for kind in LossKind), "Cost", "Ratio", "Faults")
TOKEN_HEADINGS = ("Peak", "Runs", "Cache read", "Written", "Uncached", "Summaries", "")


def score_tables(verdict: Verdict) -> Iterator[str]:
    """What each contender lost and cost, and then where its tokens went."""
    yield from _table(verdict, SCORE_HEADINGS, _score_cells)
    yield ""
    yield from _table(verdict, TOKEN_HEADINGS, _token_cells)


def describe_loss(recording: Recording, loss: Loss) -> str:
    quote = shorten(recording.text(loss.quoted)[loss.start : loss.end], 80)
    tool = recording.part(loss.source).tool if loss.kind is LossKind.ACTION else ""
    removal = loss.removal
    cause = f", {removal.fate} by run {removal.run} ({removal.reason})" if removal else ""
    if loss.last_run:
        cause += f", last mention removed by run {loss.last_run}"
    if loss.kind.essential and loss.count > 1:
        cause += f", missing for {loss.count:,} turns"
    return (
        f"turn {loss.turn}, message {loss.needed_by.message}: {loss.kind}"
        f" {printable(f'{tool} “{quote}”'.lstrip())}, last in message {loss.source.message}{cause}"
    )


def _table(
    verdict: Verdict, headings: Sequence[str], cells: Callable[..., Sequence[str]]
) -> Iterator[str]:
    """The last column is words, and is not aligned."""
    rows = [("Policy", "Budget", *headings)]
    for contender in verdict.scores:
        unset = "-" if contender.method is Method.NONE else "own"
        budget = f"{contender.budget:,}" if contender.budget else unset
        rows.append((contender.name, budget, *cells(verdict, contender)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures, words in rows:
        aligned = map(str.rjust, figures, widths[1:])
        yield "  ".join([name.ljust(widths[0]), *aligned, words]).rstrip()


def _score_cells(verdict: Verdict, contender: Contender) -> Sequence[str]:
    score = verdict.scores[contender]
    faults = asdict(score.faults) | {"over_window": score.overflows}
    return (
        *(f"{demand.percent:.1f}%" if demand else "-" for demand in score.demands.values()),
        format_dollars(score.dollars),
        f"{verdict.ratio(contender):.2f}",
        ", ".join(f"{name.replace('_', ' ')} {n:,}" for name, n in faults.items() if n) or "none",
    )


def _token_cells(verdict: Verdict, contender: Contender) -> Sequence[str]:
    score, bill = verdict.scores[contender], verdict.scores[contender].bill
    return (
        f"{score.peak:,}",
        f"{score.runs:,}" if contender.method is Method.POLICY else "-",
        *(f"{tokens:,}" for tokens in (bill.read, bill.written, bill.plain)),
        format_dollars(score.summarizer_dollars) if score.summarizer_tokens else "-",
        "",
    )
