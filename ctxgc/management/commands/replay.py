import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

from django.core.management.base import CommandParser

from ctxgc.engine.plain_text import shorten
from ctxgc.engine.policy import DEFAULT_POLICY
from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput, Refused, join_places
from ctxgc.formats.conversations import read_conversations
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.render import render_payload
from ctxgc.formats.values import Skipped
from ctxgc.lab.comparison import (
    Comparison,
    ReplayInput,
    build_comparison,
    replay_input_from_file,
    replay_input_from_session,
)
from ctxgc.lab.replay import replay
from ctxgc.lab.report import render_report
from ctxgc.lab.scoring.losses import Loss, LossKind
from ctxgc.lab.scoring.recording import Recording
from ctxgc.lab.scoring.scores import Score
from ctxgc.lab.scoring.trials import Contender, Method
from ctxgc.lab.scoring.verdict import Verdict, format_dollars
from ctxgc.management import base
from ctxgc.management.report import printable
from ctxgc.sessions.lookups import get_session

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


class Command(base.Command):
    help = "Compare policies on recorded conversations, storing nothing"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
        parser.add_argument(
            "--session", action="append", metavar="ID", help="a stored session; may be repeated"
        )
        parser.add_argument(
            "--policy",
            action="append",
            metavar="NAME",
            help=f"may be repeated; default: {DEFAULT_POLICY}",
        )
        base.add_budget_option(
            parser,
            "may be repeated; default: the session's, or the window less room for the reply",
            action="append",
        )
        parser.add_argument(
            "--prices", default="", metavar="MODEL", help="default: each conversation's own model"
        )
        parser.add_argument(
            "--summarizer-prices",
            default="",
            metavar="MODEL",
            help="default: the summarizer that each policy would use",
        )
        output = parser.add_mutually_exclusive_group()
        output.add_argument("--json", action="store_true", help="print the results as JSON")
        output.add_argument(
            "--losses", action="store_true", help="also list each thing that was lost"
        )
        output.add_argument(
            "--payloads",
            metavar="PATH|-",
            help="score nothing, and write the payload for each assistant message as a JSON line",
        )

    def handle(self, *, files: list[Path], payloads: str | None, **options: Any) -> None:
        plan = build_comparison(
            options["policy"] or [DEFAULT_POLICY],
            options["budget"] or [],
            options["prices"],
            options["summarizer_prices"],
        )
        if not (files or options["session"]):
            raise Refused("name a FILE, or a session with --session ID")
        if payloads is not None and max(len(plan.policies), len(plan.budgets)) > 1:
            raise Refused("--payloads takes one policy and one budget")
        sessions = [get_session(id) for id in dict.fromkeys(options["session"] or ())]
        histories = [
            *(each for file in files for each in _load(file, self.tell)),
            *map(replay_input_from_session, sessions),
        ]
        if payloads is None:
            self.compare(plan, histories, json=options["json"], losses=options["losses"])
            return
        report = self.tell if payloads == "-" else self.stdout.write
        with _open_output(payloads, files) as output:
            for history in histories:
                report(_write_payloads(plan, history, output))

    def compare(
        self, plan: Comparison, histories: list[ReplayInput], *, json: bool, losses: bool
    ) -> None:
        totals = dict.fromkeys(plan.contenders, Score())
        prices, conversations = [], []
        for number, history in enumerate(histories, 1):
            subject, title = plan.subject(history), printable(history.title)
            turns = len(subject.recording.recorded_turns)
            self.tell(f"[{number}/{len(histories)}] {title}: {turns:,} turns")
            scores: dict[Contender, Score] = {}
            for contender, outcome in plan.trials(subject):
                scores[contender] = outcome.score
                totals[contender] += outcome.score
                if losses and contender.method is Method.POLICY and outcome.losses:
                    lines = (f"  {describe_loss(subject.recording, x)}" for x in outcome.losses)
                    self.print([f"{title}, {contender}:", *lines, ""])
            prices.append(subject.prices)
            conversations.append((history.title, history.session, scores))
        verdict, notes = Verdict(totals), plan.notes(prices)
        if not verdict.everything.turns:
            raise Refused("there is no assistant message, so no turn to replay")
        if json:
            self.print_json(render_report(verdict, notes, conversations))
        else:
            conclusions = [verdict.headline, *verdict.warnings]
            self.print([*score_tables(verdict), "", *conclusions, "", *map(printable, notes)])

    def print(self, lines: Iterable[str]) -> None:
        self.stdout.write("\n".join(lines) + "\n")


def _load(file: Path, tell: Callable[[str], None]) -> Iterator[ReplayInput]:
    def report(where: str, skipped: Skipped) -> None:
        tell(printable(f"{join_places(where, skipped.place)}: {skipped.reason}"))

    try:
        conversations = read_conversations(file, report)
    except BadInput as error:
        raise error.within(printable(str(file))) from None
    for number, conversation in enumerate(conversations, 1):
        place = f", conversation {number}" if len(conversations) > 1 else ""
        yield replay_input_from_file(conversation, file.name + place)


def _write_payloads(plan: Comparison, history: ReplayInput, output: TextIO) -> str:
    (settings,) = plan.policies.values()
    turns = runs = peak = 0
    for turn in replay(history.heap(settings, next(iter(plan.budgets), None)), history.messages):
        turns, runs = turns + 1, runs + len(turn.runs)
        peak = max(peak, turn.payload.tokens)
        body = render_payload(turn.payload, history.tools, Dialect.OPENAI)
        output.write(dumps({"messages": body["messages"]}) + "\n")
    title = printable(history.title)
    return f"{title}: {turns:,} turns, {runs:,} runs, largest payload {peak:,} tokens"


def _open_output(path: str, inputs: list[Path]) -> AbstractContextManager[TextIO]:
    if path == "-":
        return nullcontext(sys.stdout)
    try:
        if Path(path).exists() and any(Path(path).samefile(file) for file in inputs):
            raise Refused(f"--payloads would overwrite the recording {path}")
        return Path(path).open("w", encoding="utf-8", newline="\n")
    except OSError as error:
        raise Refused(f"can't write {path}: {error.strerror}") from None
