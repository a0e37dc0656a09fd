"""Picking an experiment's winner, and wording its headline and cost warnings."""

from collections.abc import Mapping
from dataclasses import dataclass

from ctxgc.engine.limits import ASSUMED_WINDOW
from ctxgc.engine.plain_text import pluralize
from ctxgc.engine.prices import SAME_COST
from ctxgc.lab.scoring.scores import Score
from ctxgc.lab.scoring.trials import Contender, Method

# A figure this close to the best, in points, is as good as the best.
TIE_POINTS = 1.0

WINNER_RULE = (
    "Of the policies that had to collect, those with the fewest faults stay, and then those within"
    " one point of the fewest instructions, questions and actions lost, with the three percentages"
    " added up. One of them can win only if it costs less than no collection, or if no collection"
    " overflows the window. Those within one point of the best retention stay, and the cheapest"
    " wins."
)


@dataclass(frozen=True, slots=True)
class Verdict:
    scores: Mapping[Contender, Score]

    @property
    def everything(self) -> Score:
        return self.scores[Contender(Method.NONE)]

    def ratio(self, contender: Contender) -> float:
        """Its cost over that of no collection."""
        full = self.everything.dollars
        return self.scores[contender].dollars / full if full else 1.0

    def loses_money(self, contender: Contender) -> bool:
        return self.ratio(contender) > 1 + SAME_COST

    def _pays_off(self, contender: Contender) -> bool:
        return self.ratio(contender) < 1 - SAME_COST or bool(self.everything.overflows)

    def _shortlist(self) -> dict[Contender, Score]:
        """The policies with the fewest faults and lost essentials.

        One that neither ran nor saves money is excluded, since it had no chance to lose anything.
        """
        left = {
            each: score
            for each, score in self.scores.items()
            # A stored result without essentials keeps the winner that it had.
            if each.method is Method.POLICY
            and (self._pays_off(each) or (score.runs and not score.unmeasured))
        }
        fewest = min(map(_faults, left.values()), default=0)
        left = {each: score for each, score in left.items() if _faults(score) == fewest}
        least = min((score.essentials_lost for score in left.values()), default=0)
        limit = least + TIE_POINTS
        return {each: score for each, score in left.items() if score.essentials_lost <= limit}

    @property
    def winner(self) -> Contender | None:
        left = {each: score for each, score in self._shortlist().items() if self._pays_off(each)}
        if not left:
            return None
        best = max(score.retention for score in left.values())
        tied = (each for each, score in left.items() if score.retention >= best - TIE_POINTS)
        return min(tied, key=lambda each: (left[each].dollars, -left[each].retention))

    @property
    def headline(self) -> str:
        if (winner := self.winner) is None:
            if any(self._pays_off(each) for each in self.scores if each.method is Method.POLICY):
                best = min(self._shortlist(), key=self.ratio)
                return (
                    f"No policy wins: {best} best keeps what was asked and done, but costs no"
                    " less than sending everything."
                )
            if any(score.runs for score in self.scores.values()):
                return "No policy wins: here, none costs less than sending everything."
            return "No policy wins: nothing had to be collected. Try a smaller budget."
        score, ratio = self.scores[winner], self.ratio(winner)
        faults = _faults(score)
        return (
            f"{winner} wins: it costs {abs(1 - ratio):.0%} {'less' if ratio < 1 else 'more'} than"
            f" no collection, and loses {score.names.percent:.1f}% of the names and"
            f" {score.passages.percent:.1f}% of the passages that the agent needed."
            + _describe_essentials(score)
            + (f" Even so, it has {pluralize(faults, 'fault')}." if faults else "")
        )

    @property
    def warnings(self) -> list[str]:
        warnings = [self._cost_warning(each) for each in self.scores if self.loses_money(each)]
        if overflows := self.everything.overflows:
            warnings.insert(
                0,
                f"No collection overflows the model's window at {pluralize(overflows, 'turn')}."
                " The provider would refuse those requests, so its cost is only for comparison. A"
                f" window that is unknown is taken as {ASSUMED_WINDOW:,} tokens.",
            )
        return warnings

    def _cost_warning(self, contender: Contender) -> str:
        score, full = self.scores[contender], self.everything
        more = score.dollars - full.dollars
        if score.bill.dollars <= full.bill.dollars:
            cause = "its summaries cost more than it saves"
        elif _tokens(score) < _tokens(full):
            cause = "breaking the prompt cache costs more than the smaller payloads save"
        else:
            cause = "it adds more tokens than it takes out"
        return (
            f"{contender} loses money: {format_dollars(more)} more than no collection"
            f" ({self.ratio(contender):.2f} times the cost), because {cause}."
        )


def format_dollars(amount: float) -> str:
    """With enough places to tell small amounts apart."""
    return f"{'−' * (amount < 0)}${abs(amount):,.{4 if 0 < abs(amount) < 0.1 else 2}f}"


def _describe_essentials(score: Score) -> str:
    if score.unmeasured:
        return ""
    lost = [
        f"{demand.percent:.1f}% of the {kind}s"
        for kind, demand in score.demands.items()
        if kind.essential and demand and demand.lost
    ]
    if not lost:
        return " It loses no instruction, question or action."
    return f" It loses {' and '.join(filter(None, (', '.join(lost[:-1]), lost[-1])))}."


def _faults(score: Score) -> int:
    return score.faults.total + score.overflows


def _tokens(score: Score) -> int:
    return score.bill.read + score.bill.written + score.bill.plain
