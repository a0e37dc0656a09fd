"""The lab's results as JSON, for the command and the console's download."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

from ctxgc.formats.values import Json
from ctxgc.lab.scoring.scores import Score
from ctxgc.lab.scoring.trials import Contender
from ctxgc.lab.scoring.verdict import Verdict

_UNMEASURED = {"request_lost": None, "altered": None}


def render_report(
    verdict: Verdict, notes: list[str], each: Iterable[tuple[str, str, Mapping[Contender, Score]]]
) -> Json:
    """`each` gives every conversation's title, session id (or "") and scores."""
    winner = verdict.winner
    return {
        "winner": {"policy": winner.policy, "budget": winner.budget} if winner else None,
        "verdict": verdict.headline,
        "warnings": verdict.warnings,
        "notes": notes,
        "results": _results(verdict),
        "conversations": [
            {"title": title, "session": session or None, "results": _results(Verdict(scores))}
            for title, session, scores in each
        ],
    }


def _results(verdict: Verdict) -> list[Json]:
    return [
        {
            "method": contender.method.value,
            "policy": contender.policy or None,
            "budget": contender.budget,
            "turns": score.turns,
            "runs": score.runs,
            "peak_tokens": score.peak,
            "overflows": score.overflows,
            **{f"{kind}s": demand and asdict(demand) for kind, demand in score.demands.items()},
            "faults": asdict(score.faults) | (_UNMEASURED if score.unmeasured else {}),
            "cache_read_tokens": score.bill.read,
            "cache_write_tokens": score.bill.written,
            "uncached_tokens": score.bill.plain,
            "summarizer_tokens": score.summarizer_tokens,
            "summarizer_cost": round(score.summarizer_dollars, 6),
            "cost": round(score.dollars, 6),
            "cost_ratio": round(verdict.ratio(contender), 4),
        }
        for contender, score in verdict.scores.items()
    ]
