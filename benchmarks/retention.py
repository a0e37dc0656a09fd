"""What each policy loses and costs: `python benchmarks/retention.py PATH... [--budget N]`.

The files and folders have recorded agent runs. docs/benchmarks.md gives the method.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import peers
from plot import Point, draw
from recordings import print_table, read_runs

from ctxgc.engine.limits import limits_for
from ctxgc.engine.policy import Policy
from ctxgc.lab.scoring.losses import LossKind
from ctxgc.lab.scoring.recording import Recording
from ctxgc.lab.scoring.scores import Score, score_payloads
from ctxgc.lab.scoring.trials import score_policy, score_uncollected

BUDGETS = (8_000, 16_000, 32_000)
OURS, TRIMMED = "ctxgc `tracing`", "LangChain `trim_messages`"
PEERS = {
    TRIMMED: peers.trimmed,
    "LangChain `ClearToolUsesEdit`, then trim": peers.cleared_and_trimmed,
    "CliffCompaction": peers.compacted,
}


def scores(budgets, history):
    """Each policy's score at each budget, and what it costs to send everything."""
    recording, policy, found = Recording(history), Policy(), {}
    for budget in budgets:
        limits = limits_for(recording.model, policy, budget)
        found[OURS, budget] = score_policy(recording, policy, limits, over_budget_only=True).score
        for name, peer in PEERS.items():
            payloads = peer(recording, budget)
            outcome = score_payloads(recording, payloads, budget, over_budget_only=True)
            found[name, budget] = outcome.score
    return found, score_uncollected(recording).score.dollars


def total(results, key):
    """The score of these runs together, and its cost over that of sending everything."""
    summed = sum((found[key] for found, _ in results), Score())
    return summed, summed.dollars / sum(full for _, full in results)


def row(summed, cost):
    faults = summed.faults
    counts = (
        faults.request_lost,
        faults.altered,
        faults.total - faults.request_lost - faults.altered,
    )
    essentials = [demand for kind, demand in summed.demands.items() if kind.essential]
    return [
        *(f"{count:,}" for count in counts),
        *(f"{demand.percent:.1f}%" for demand in essentials),
        f"{summed.names.percent:.2f}%",
        f"{summed.passages.percent:.1f}%",
        f"{cost:.2f}",
    ]


def main(paths, budgets, plot):
    histories = [[received.message for received in run.messages] for run in read_runs(*paths)]
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(partial(scores, budgets), histories))
    totals = {key: total(results, key) for key in results[0][0]}
    faults = ["Requests lost", "Words altered", "Other faults"]
    print_table(
        ["Budget", "Policy", *faults, *(f"{kind.title()}s lost" for kind in LossKind), "Cost"],
        [[f"{budget:,}", name, *row(*found)] for (name, budget), found in totals.items()],
    )
    if plot:
        points = [
            Point(
                name.replace("`", ""), budget, cost, summed.names.percent, summed.passages.percent
            )
            for (name, budget), (summed, cost) in totals.items()
            if name in (OURS, TRIMMED)
        ]
        Path(plot).write_text(draw(points), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.add_argument("--budget", type=int, action="append", help=f"default: {BUDGETS}")
    parser.add_argument("--plot", metavar="FILE.svg", help="also draw the README's plot")
    given = parser.parse_args()
    main(given.paths, given.budget or BUDGETS, given.plot)
