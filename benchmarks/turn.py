"""The time of a turn and of a collection: `python -m benchmarks.turn FOLDER [BUDGET...]`.

The folder has recorded runs, which are joined into long histories. docs/benchmarks.md gives the
method.
"""

import gc
import statistics
import sys
import time
from contextlib import ExitStack
from itertools import cycle, islice
from typing import NamedTuple

from benchmarks.api_process import ApiProcess, api_process
from benchmarks.recordings import as_langchain, langchain, print_table, read_runs, trim, turns_of
from benchmarks.releases import installations
from ctxgc.engine.values import Dialect
from ctxgc.formats.render import render_history

BATCH_MESSAGES = 1_000
PREVIEWS = 3


class Case(NamedTuple):
    budget: int
    messages: int  # in the history at the start
    steps: int
    turns_per_step: int = 1


CASES = (
    Case(16_000, 1_000, 100),
    Case(96_000, 1_000, 300),
    Case(96_000, 10_000, 300),
    Case(960_000, 7_000, 16, 100),
)


def history(turns, length):
    """Every history ends on the same turns, so that only its length differs."""
    earlier, chosen, count = cycle(reversed(turns)), [], 0
    while count < length:
        chosen.append(next(earlier))
        count += len(chosen[-1])
    return [received for turn in reversed(chosen) for received in turn]


def as_request(messages):
    return {"messages": render_history(messages, {}, Dialect.OPENAI, Dialect.OPENAI)["messages"]}


class TimedSession:
    def __init__(self, api: ApiProcess, budget: int, earlier: list) -> None:
        self.api = api
        self.path = f"sessions/{api.ask('sessions', {'budget': budget})[0]['id']}"
        self.ask("messages", {"messages": [{"role": "user", "content": "Go on with the work."}]})
        for start in range(0, len(earlier), BATCH_MESSAGES):
            self.ask("messages", as_request(earlier[start : start + BATCH_MESSAGES]))
        self.tokens = self.ask("context")[0]["tokens"]
        self.turns, self.collections, self.previews = [], [], []

    def ask(self, route: str, body: object = None) -> tuple[dict, float]:
        return self.api.ask(f"{self.path}/{route}", body)

    def step(self, request: dict, budget: int) -> bool:
        """Returns whether the append collected."""
        _, appending = self.ask("messages", request)
        context, reading = self.ask("context")
        collected, self.tokens = context["tokens"] < self.tokens, context["tokens"]
        self.turns.append(appending + reading)
        if collected:
            self.collections.append(appending)
        elif self.tokens > 0.9 * budget and len(self.previews) <= len(self.collections) < PREVIEWS:
            self.previews.append(self.ask("preview")[1])
        return collected


def measure(case: Case, turns: list, apis: dict[str, ApiProcess]) -> list[list[str]]:
    """The table's rows for a case. The releases take each step in turn."""
    earlier, coming, trims = history(turns, case.messages), cycle(turns), []
    sessions = {name: TimedSession(api, case.budget, earlier) for name, api in apis.items()}
    theirs = [as_langchain(each.message) for each in history(turns, 10_000) if langchain]
    gc.freeze()  # the benchmark's own data is no part of LangChain's work
    for _ in range(case.steps):
        request = as_request([each for t in islice(coming, case.turns_per_step) for each in t])
        collected = [session.step(request, case.budget) for session in sessions.values()]
        if langchain and any(collected):
            start = time.process_time()
            trim(theirs, case.budget, "approximate")
            trims.append(1000 * (time.process_time() - start))
    trimming = statistics.median(trims or [0])
    rows = []
    for name, session in sessions.items():
        turn, collection, preview = (
            statistics.median(times or [0])
            for times in (session.turns, session.collections, session.previews)
        )
        rows.append(
            [
                *(f"{case.budget:,}", f"{case.messages:,}", name),
                f"{turn:.1f} ms" if case.turns_per_step == 1 else "",
                f"{collection:,.0f} ms ({len(session.collections)})",
                f"{collection / trimming:.1f} × {trimming:.0f} ms" if trimming else "",
                f"{preview:,.0f} ms" if preview else "",
                f"{session.api.peak_megabytes():.0f} MB",
            ]
        )
    return rows


def main(folder: str, *budgets: str) -> None:
    turns, rows = turns_of(read_runs(folder)), []
    with installations() as releases:
        tokens = [each.ctxgc("token", "create", "bench", "--role", "operator") for each in releases]
        for case in (case for case in CASES if str(case.budget) in budgets or not budgets):
            with ExitStack() as stack:
                apis = {
                    each.name: stack.enter_context(api_process(each.env, token))
                    for each, token in zip(releases, tokens, strict=True)
                }
                rows += measure(case, turns, apis)
    heading = ["Budget", "Messages", "Release", "Turn", "Append that collects (how many)"]
    print_table([*heading, "Against `trim_messages`", "Preview", "Peak memory"], rows)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
