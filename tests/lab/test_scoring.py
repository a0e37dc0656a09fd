import pytest

from ctxgc.engine.limits import ModelInfo
from ctxgc.engine.policy import BUILT_IN_POLICIES, read_policy
from ctxgc.engine.prices import ASSUMED_PRICES
from ctxgc.engine.values import Dialect, Fate, Role
from ctxgc.formats.messages import read_messages
from ctxgc.lab.scoring.losses import LossKind, locate_loss
from ctxgc.lab.scoring.payload_reader import PartPosition
from ctxgc.lab.scoring.recording import Recording
from ctxgc.lab.scoring.scores import Faults, LossRate, score_payloads
from ctxgc.lab.scoring.trials import (
    Contender,
    Method,
    TrialInput,
    run_trial,
    score_uncollected,
    sliding_window,
)
from tests.build import assistant, call, filler, result, rounds, system, user

CODE = "total = price * quantity + shipping - discount if member else fallback"
HISTORY = [
    user("Fix the invoice."),
    assistant("Looking.", call("a", path="notes")),
    result("a", f"Order order_total is in src/billing.py\n12 {CODE.replace('+', '13 +')}"),
    assistant("Noted."),
    user("Go on."),
    assistant(f"order_total and never_seen use: {CODE}"),
]


def messages(raw):
    return [received.message for received in read_messages(raw, Dialect.OPENAI)]


def scored(last, budget=1000, tools="", **options):
    """With everything sent until the last turn, which gets this payload."""
    recording = Recording(messages(HISTORY), tools=tools)
    payloads = (recording.reader.messages(messages(p)) for p in (HISTORY[:1], HISTORY[:3], last))
    return recording, score_payloads(recording, payloads, budget, **options)


def test_sending_everything_scores_as_no_collection():
    recording, outcome = scored(HISTORY[:5])
    assert outcome == score_uncollected(recording)
    assert (outcome.score.names, outcome.score.passages) == (LossRate(1, 0), LossRate(2, 0))


def test_a_loss_points_to_what_was_needed_and_where_it_had_been():
    recording, outcome = scored([HISTORY[0], *HISTORY[3:5]])
    assert (outcome.score.names, outcome.score.passages) == (LossRate(1, 1), LossRate(2, 2))
    quotes = [recording.text(x.needed_by)[x.start : x.end] for x in outcome.losses]
    assert quotes == ["order_total", CODE]
    assert {(loss.turn, loss.source) for loss in outcome.losses} == {(3, PartPosition(3, 0))}
    source = recording.text(PartPosition(3, 0))
    assert source[slice(*locate_loss(LossKind.PASSAGE, CODE, source))] == CODE.replace("+", "13 +")


def test_a_name_is_kept_wherever_the_model_can_read_it():
    assert scored([HISTORY[0], user("Go on. Ids: order_total")])[1].score.names == LossRate(1, 0)
    assert scored([HISTORY[0], user("Go on. order_totals")])[1].score.names == LossRate(1, 1)
    assert scored([HISTORY[0], HISTORY[4]], tools="Finds order_total")[1].score.names == LossRate()


@pytest.mark.parametrize(
    ("last", "faults"),
    [
        ([*HISTORY[:2], HISTORY[4]], Faults(invalid=1)),
        ([HISTORY[0], *HISTORY[2:5]], Faults(invalid=1)),
        (HISTORY[3:5], Faults(task_lost=1)),
        (HISTORY[:4], Faults(newest_lost=1, request_lost=1)),
        ([*HISTORY[:5], user("more " * 1000)], Faults(over_budget=1)),
    ],
)
def test_each_fault_is_counted(last, faults):
    assert scored(last)[1].score.faults == faults


def task_faults(history, last):
    recording = Recording(messages([*history, assistant("End.")]))
    earlier = [recording.lines[: turn.lines] for turn in recording.recorded_turns[:-1]]
    payloads = [*earlier, recording.reader.messages(messages(last))]
    return score_payloads(recording, payloads, 1000).score.faults.task_lost


@pytest.mark.parametrize(("task", "asked", "faults"), [(600, 5, 0), (300, 750, 0), (300, 5, 1)])
def test_the_start_of_the_task_is_enough_only_where_room_is_short(task, asked, faults):
    history = [user(filler(task)), assistant("Done."), user(filler(asked, 1))]
    assert task_faults(history, [user(history[0]["content"][:100]), *history[1:]]) == faults
    assert task_faults(history, history[2:]) == 1


def test_what_a_harness_sends_first_is_not_the_task():
    history = [user("<environment_context>zsh</environment_context>"), *HISTORY[:5]]
    assert task_faults(history, history[1:]) == 0
    assert task_faults(history, [history[0], *history[2:]]) == 1


def test_turns_that_fit_can_be_left_out_of_retention_but_not_of_cost():
    every, pressed = (scored(HISTORY[3:5], over_budget_only=only)[1] for only in (False, True))
    assert (pressed.score.names, pressed.score.faults) == (LossRate(), Faults())
    assert pressed.score.bill == every.score.bill


def test_only_the_unchanged_start_is_read_from_the_cache():
    _, outcome = scored([HISTORY[0], *HISTORY[3:5]])
    assert outcome.score.bill.read == 2 * outcome.sizes[0]
    assert outcome.score.bill.written == sum(outcome.sizes) - 2 * outcome.sizes[0]


def test_the_sliding_window_fits_keeps_system_text_and_pairs_and_breaks_the_cache():
    unanswered = assistant(None, call("never"))
    history = [system("Be careful."), user("Go."), *rounds(10), unanswered, *rounds(10, start=10)]
    recording = Recording(messages(history))
    payloads = list(sliding_window(recording, 1500))
    assert all([line.role for line in p[:2]] == [Role.SYSTEM, Role.USER] for p in payloads)
    window = score_payloads(recording, payloads, 1500).score
    assert window.faults == Faults(task_lost=window.faults.task_lost) != Faults()
    assert 1250 < window.peak <= 1500
    assert window.dollars > score_uncollected(recording).score.dollars


def test_a_policys_trial_has_its_runs_its_summaries_and_the_cause_of_each_loss():
    history = [*HISTORY[:3], *rounds(30), HISTORY[5]]
    subject = TrialInput(Recording(messages(history), ModelInfo(window=4000)))
    policy = read_policy(BUILT_IN_POLICIES["expiry"][1])
    expiry = run_trial(subject, Contender(Method.POLICY, "expiry"), policy, ASSUMED_PRICES)
    removal = expiry.losses[-1].removal
    assert removal.fate in (Fate.MASKED, Fate.COLLECTED)
    assert 0 < removal.run <= expiry.score.runs
    assert (expiry.score.summarizer_dollars, expiry.score.overflows) == (0, 0)

    policy = read_policy(BUILT_IN_POLICIES["threshold"][1])
    summarized = run_trial(
        subject, Contender(Method.POLICY, "threshold"), policy, ASSUMED_PRICES
    ).score
    assert summarized.dollars > summarized.bill.dollars + 4000 / 1e6
    assert run_trial(subject, Contender(Method.NONE), policy).score.overflows > 10
