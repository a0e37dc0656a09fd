from ctxgc.engine.prices import Bill
from ctxgc.lab.scoring.scores import Faults, LossRate, Score
from ctxgc.lab.scoring.trials import Contender, Method
from ctxgc.lab.scoring.verdict import Verdict


def score(dollars, lost=0, tokens=10, **rest):
    demand = LossRate(1000, lost)
    bill = Bill(plain=tokens, dollars=dollars)
    return Score(runs=1, names=demand, passages=demand, bill=bill, **rest)


def verdict(overflows=0, **scores):
    everything = {Contender(Method.NONE): score(10, tokens=100, overflows=overflows)}
    return Verdict(everything | {Contender(Method.POLICY, n): s for n, s in scores.items()})


def test_retention_wins_and_cost_decides_within_a_point():
    result = verdict(keen=score(8, 10), near=score(6, 19), cheap=score(2, 50))
    assert result.winner.policy == "near"
    assert "40% less" in result.headline


def test_a_fault_outweighs_retention():
    faulty = score(2, faults=Faults(task_lost=1))
    assert verdict(faulty=faulty, sound=score(8, 300)).winner.policy == "sound"
    assert "it has 1 fault." in verdict(faulty=faulty).headline


def test_what_was_asked_and_done_outweighs_retention_and_cost():
    careless = score(2, instructions=LossRate(100, 1), actions=LossRate(100, 1))
    careful = score(8, 300, questions=LossRate(1000, 5))
    result = verdict(careless=careless, careful=careful)
    assert result.winner.policy == "careful"
    assert result.headline.endswith("It loses 0.5% of the questions.")
    for fault in (Faults(request_lost=1), Faults(altered=1)):
        assert verdict(faulty=score(1, faults=fault), careless=careless).winner.policy == "careless"


def test_a_policy_does_not_win_by_being_cheap_where_a_dear_one_keeps_the_instructions():
    result = verdict(cheap=score(2, instructions=LossRate(10, 4)), dear=score(11))
    assert result.winner is None
    assert "dear best keeps what was asked and done" in result.headline


def test_a_result_without_essentials_keeps_its_winner_and_claims_nothing_about_them():
    cheap = score(2, faults=Faults(task_lost=1), unmeasured=1)
    result = verdict(cheap=cheap, dear=score(11, unmeasured=1))
    assert result.winner.policy == "cheap"
    assert "instruction" not in result.headline


def test_a_policy_that_loses_money_wins_only_if_no_collection_overflows():
    assert verdict(dear=score(17)).winner is None
    assert verdict(overflows=3, dear=score(17)).winner.policy == "dear"
    assert "window at 3 turns" in verdict(overflows=3, dear=score(17)).warnings[0]


def test_lost_money_is_said_with_its_cause():
    cache, summaries = verdict(a=score(17), b=score(4, summarizer_dollars=7), c=score(9)).warnings
    assert cache.startswith("a loses money: $7.00 more than no collection (1.70 times")
    assert "breaking the prompt cache" in cache
    assert "summaries cost more" in summaries
