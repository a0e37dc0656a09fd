import pytest

from ctxgc.engine.policy import Policy
from ctxgc.lab.scoring.losses import LossKind
from ctxgc.lab.scoring.recording import Recording
from ctxgc.lab.scoring.scores import Faults, LossRate, score_payloads
from ctxgc.lab.scoring.trials import Contender, Method, TrialInput, run_trial, score_uncollected
from tests.build import assistant, call, filler, result, rounds, user
from tests.lab.test_scoring import messages

TASK, RULE, REQUEST = user("Fix the shop."), user("Never push to main."), user("The second.")
PLAN = "Two ways:\n```py\nrefund()\n```\nWhich?"
EDIT = call("e", "Edit", file_path="/srv/shop/app/cart.py", new_string="total = 0")
HISTORY = [
    TASK,
    assistant("On it."),
    RULE,
    assistant(None, EDIT),
    result("e", "ok"),
    assistant(PLAN),
    REQUEST,
]


def last_turn(payload, history=HISTORY, budget=1000, **options):
    """Everything is sent until the last turn, which gets this payload."""
    recording = Recording(messages([*history, assistant("Done.")]), **options)
    whole = [recording.lines[: moment.lines] for moment in recording.recorded_turns[:-1]]
    return score_payloads(recording, [*whole, recording.reader.messages(messages(payload))], budget)


def lost(payload, history=HISTORY, **options):
    outcome = last_turn(payload, history, **options)
    return [(loss.kind, loss.source.message) for loss in outcome.losses if loss.kind.essential]


def test_each_is_needed_at_every_turn_after_it():
    whole = last_turn(HISTORY).score
    assert (whole.instructions, whole.questions, whole.actions) == (
        LossRate(4),
        LossRate(3),
        LossRate(2),
    )
    assert whole == score_uncollected(Recording(messages([*HISTORY, assistant("Done.")]))).score


def test_what_a_payload_lacks_is_lost():
    assert lost([TASK, REQUEST]) == [
        (LossKind.INSTRUCTION, 3),
        (LossKind.QUESTION, 6),
        (LossKind.ACTION, 4),
    ]


def test_a_follow_up_in_a_result_is_an_instruction_and_the_request():
    closing = assistant(None, call("c", "attempt_completion", result="Fixed."))
    history = [TASK, closing, result("c", "<user_message>\nNow the tests.\n</user_message>")]
    assert lost(history, history) == lost([TASK, user("Said: Now the tests.")], history) == []
    assert lost([TASK], history) == [(LossKind.INSTRUCTION, 3)]
    assert last_turn([TASK], history).score.faults.request_lost == 1


def test_anybodys_note_keeps_them_by_saying_them():
    note = f"They said: Never push\nto main.\nYou asked: {PLAN}\nYou edited cart.py"
    assert lost([TASK, user(note), REQUEST]) == []
    assert lost([TASK, user(note.replace("Never", "Don't")), REQUEST]) == [
        (LossKind.INSTRUCTION, 3)
    ]
    assert lost([TASK, user(note.replace("edited ", "edited\n")), REQUEST]) == [
        (LossKind.ACTION, 4)
    ]


def test_output_that_repeats_the_request_is_not_the_request():
    payload = [*HISTORY[:4], result("e", "The second.")]
    assert last_turn(payload).score.faults == Faults(request_lost=1)


def test_what_a_harness_adds_is_not_the_persons():
    reminder = "<system-reminder>Todo is empty</system-reminder>"
    history = [*HISTORY[:6], user(f"The {reminder} second."), assistant("Yes."), user(reminder)]
    for request in (history[6], REQUEST):
        outcome = last_turn([*HISTORY[:6], request], history)
        assert (outcome.score.faults.request_lost, outcome.losses) == (0, ())


def test_a_request_may_be_clipped_only_if_it_is_huge():
    history, clipped = [*HISTORY[:6], user(filler(300))], [*HISTORY[:6], user(filler(100))]
    assert last_turn(clipped, history, budget=5000).score.faults.request_lost == 1
    assert last_turn(clipped, history, budget=500).score.faults.request_lost == 0


def test_only_the_newest_instructions_that_fit_their_share_are_needed():
    history = [TASK, *(m for n in range(9) for m in (assistant("Yes."), user(filler(50, n))))]
    assert lost([TASK, *history[-2:]], history) == [(LossKind.INSTRUCTION, 17)]


@pytest.mark.parametrize(
    ("message", "altered"),
    [
        (assistant(PLAN), 0),
        (assistant("[Some messages are left out.]"), 0),
        (assistant("Two ways: […] Which?"), 1),
        (assistant("Two ways:\n"), 1),
        (assistant(None, call("e", "Edit", file_path="/srv/shop/app/cart.py")), 1),
    ],
)
def test_the_models_words_are_altered_unless_they_are_whole_or_absent(message, altered):
    assert last_turn([TASK, message, REQUEST]).score.faults.altered == altered


@pytest.mark.parametrize(
    ("made", "told", "other"),
    [
        (call("a", "refund", note="late", order_id="W17"), "refund of W17", "refund of W170"),
        (call("a", "send_mail", to="ann@x.org"), "send_mail to ann@x.org", "send_mail to bo@x.org"),
        (call("a", "bash", command="cd /a && git push -f"), "ran git push -f", "ran git status"),
        (call("a", "bash", command="cat > a.py <<E\nx\nE"), "cat > a.py …", "cat > b.py …"),
    ],
)
def test_an_action_is_told_by_its_tool_or_command_and_its_target(made, told, other):
    history = [TASK, assistant(None, made), result("a", "ok")]
    assert lost([TASK, user(told)], history) == []
    assert lost([TASK, user(other)], history) == [(LossKind.ACTION, 2)]


def test_reads_checks_and_to_do_lists_are_no_actions():
    calls = [call("a"), call("b", "bash", command="pytest"), call("c", "TodoWrite"), call("d", "x")]
    history = [TASK, assistant(None, *calls), *(result(id, "ok") for id in "abcd")]
    assert lost([TASK], history) == [(LossKind.ACTION, 2)]
    assert lost([TASK], history, declared_read_only={"x": True}) == []


@pytest.mark.parametrize(
    "note",
    [
        "$ROOT stands for /srv/shop\n- Edit $ROOT/app/cart.py",
        "Files in /srv/shop/: a/b.py app/cart.py",
    ],
)
def test_a_path_is_present_under_a_folder_that_is_named_once(note):
    recording = Recording(messages([*HISTORY[:5], assistant("See /srv/shop/app/cart.py")]))
    whole = [recording.lines[: moment.lines] for moment in recording.recorded_turns[:-1]]
    for text, missing in ((note, 0), (note.replace("/srv/shop", "/opt/site"), 1)):
        last = recording.reader.messages(messages([TASK, user(text)]))
        assert score_payloads(recording, [*whole, last], 1000).score.names == LossRate(1, missing)


def test_what_stays_missing_is_one_loss_that_counts_at_each_turn():
    subject = TrialInput(Recording(messages([*HISTORY, *rounds(20)])))
    window = run_trial(subject, Contender(Method.WINDOW, budget=2000), Policy())
    (action,) = (loss for loss in window.losses if loss.kind is LossKind.ACTION)
    assert action.count == window.score.actions.lost == window.score.turns - action.turn + 1 > 5
    tracing = run_trial(subject, Contender(Method.POLICY, "tracing", 2000), Policy()).score
    assert (tracing.essentials_lost, tracing.faults) == (0, Faults())
    assert tracing.runs > 0


def test_an_action_that_outlived_its_call_in_the_note_names_both_runs():
    history = [TASK]
    for n in range(40):
        history += [assistant(None, call(f"p{n}", "pay", bill_id=f"B{n}")), result(f"p{n}", "ok")]
        history += rounds(1, start=n)
    subject = TrialInput(Recording(messages(history)))
    outcome = run_trial(subject, Contender(Method.POLICY, "tracing", 2000), Policy())
    first = next(loss for loss in outcome.losses if loss.kind is LossKind.ACTION)
    assert 0 < first.removal.run < first.last_run <= outcome.score.runs
