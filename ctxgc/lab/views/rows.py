"""One row of the lab's results: a policy or baseline at one budget, with its plot style."""

from dataclasses import asdict, dataclass

from ctxgc.lab.scoring.scores import Score
from ctxgc.lab.scoring.trials import Contender, Method
from ctxgc.lab.scoring.verdict import Verdict

# Each series has a marker shape as well as a colour. These are SVG paths centred on the point.
_BASELINE_SHAPES = {
    Method.NONE: "M-5 -1.5h3.5V-5h3v3.5H5v3H1.5V5h-3V1.5H-5z",
    Method.WINDOW: "M-4 -4H4V4H-4z",
}
_POLICY_SHAPES = (
    "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0 -10 0",
    "M0 -5.5L5.5 4.5H-5.5z",
    "M0 -6L6 0L0 6L-6 0z",
    "M0 5.5L5.5 -4.5H-5.5z",
    "M5.5 0L-4.5 5.5V-5.5z",
    "M-5.5 0L4.5 5.5V-5.5z",
)
_FAULT_LABELS = {
    "invalid": "invalid",
    "over_budget": "over budget",
    "task_lost": "without the task",
    "newest_lost": "without the newest message",
    "request_lost": "without the request",
    "altered": "with the model’s words altered",
}


@dataclass(frozen=True, slots=True)
class ResultRow:
    place: int
    contender: Contender
    score: Score
    ratio: float
    loses_money: bool
    wins: bool
    series: str  # its class in lab.css
    shape: str

    @property
    def faults(self) -> list[str]:
        counts = {_FAULT_LABELS[name]: count for name, count in asdict(self.score.faults).items()}
        counts["over the window"] = self.score.overflows
        return [f"{count:,} {label}" for label, count in counts.items() if count]


def result_rows(verdict: Verdict) -> list[ResultRow]:
    names = list(dict.fromkeys(each.policy for each in verdict.scores if each.policy))
    winner, rows = verdict.winner, []
    for place, (contender, score) in enumerate(verdict.scores.items()):
        if contender.method is Method.POLICY:
            index = names.index(contender.policy) % len(_POLICY_SHAPES)
            style = f"series-{index}", _POLICY_SHAPES[index]
        else:
            style = f"series-{contender.method}", _BASELINE_SHAPES[contender.method]
        money = verdict.ratio(contender), verdict.loses_money(contender)
        rows.append(ResultRow(place, contender, score, *money, contender == winner, *style))
    return rows
