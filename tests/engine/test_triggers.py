import pytest

from ctxgc.engine.values import State
from ctxgc.proxy.limits import calibrate
from ctxgc.sessions.collect import collect
from ctxgc.sessions.heap import limits_of
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.state import set_state
from ctxgc.sessions.writing import collect_if_due, writing
from tests.build import OPERATOR, add, chat, filler, rounds, sent_text, system, user

TOOLS = [{"type": "function", "function": {"name": "ls", "description": filler(300)}}]


def report_usage(sent, tokens):
    with writing(sent.session.id) as session:
        taken = calibrate(session, sent, tokens)
        collect_if_due(session)
    return taken


@pytest.mark.parametrize(
    ("settings", "trigger"),
    [
        ({"window": 8000}, "fraction"),
        ({"trigger_tokens": 5000}, "tokens"),
        ({"trigger_messages": 40}, "messages"),
        ({"budget": 5000}, "budget"),
    ],
)
def test_the_log_names_the_trigger_that_fired(new_session, settings, trigger):
    session = new_session(user("Go."), **settings)
    for n in range(26):
        add(session, *rounds(1, start=n))
    assert [run.trigger for run in session.runs.all()] == [trigger]


def test_the_budget_is_the_models_window_less_the_reply(new_session):
    assert limits_of(new_session(model="gpt-4", reply_tokens=1000)).budget == 8192 - 1000


def test_an_unknown_models_window_is_assumed_and_never_lowers_a_set_budget(new_session):
    assert limits_of(new_session(model="my-llama")).window == 128_000
    assert limits_of(new_session(model="my-llama", reply_tokens=128_000)).budget == 96_000
    session = new_session(user(filler(95_000)), *rounds(30), model="my-llama", budget=130_000)
    assert limits_of(session).window_assumed
    assert session.run_count == 0


def test_tools_and_the_reply_count_against_the_window(new_session):
    history = [user("Go."), *chat(3, 80)]
    settings = {"window": 1000, "reply_reserve": 200, "trigger_fraction": 0}
    assert new_session(*history, **settings).run_count == 0
    session = new_session(*history, tools=TOOLS, **settings)
    assert session.last_run.tokens_before > 800 >= session.payload_tokens


def test_reported_usage_raises_the_estimate_and_collects(new_session):
    session = new_session(user("你好世界" * 250), *chat(10), budget=4000)
    context = next_payload(session.id)
    assert report_usage(context, context.payload.tokens * 2)
    after = next_payload(session.id).payload
    assert after.tokens <= 4000
    assert after.shares["calibration"] == after.tokens // 2


def test_usage_from_before_the_last_run_is_discarded(new_session):
    session = new_session(user("Go."), *rounds(20))
    stale = next_payload(session.id)
    collect(session.id, OPERATOR, budget=2500)
    assert not report_usage(stale, stale.payload.tokens * 2)
    assert next_payload(session.id).payload.shares["calibration"] == 0


@pytest.mark.parametrize(
    ("limit", "health"), [("budget", "cannot_fit"), ("trigger_tokens", "above_trigger")]
)
def test_pins_above_the_limit_are_kept_shown_and_cause_no_loop(new_session, limit, health):
    session = new_session(system("Be kind."), user("Hi."), *chat(1, 600), **{limit: 1000})
    set_state(session.id, State.PINNED, OPERATOR, message_ids=[3, 4])
    runs = session.runs.count()
    for n in range(10):
        add(session, *chat(1, 15, start=n + 5))
    assert session.health == health
    assert session.run_count - runs <= 1
    assert filler(600, 0) in sent_text(session)
    assert filler(600, 1) in sent_text(session)


def test_when_pins_leave_little_room_roots_go_but_for_the_first_and_last_message(new_session):
    session = new_session(user("First."), *[user(filler(60, n)) for n in range(12)], user("Last."))
    set_state(session.id, State.PINNED, OPERATOR, message_ids=[2, 3, 4])
    collect(session.id, OPERATOR, budget=400)
    session.refresh_from_db()
    assert session.payload_tokens <= 400
    assert sent_text(session).count("First.") == sent_text(session).count("Last.") == 1
    gone = session.parts.filter(fate="collected").values_list("number", flat=True)
    assert sorted(gone) == list(range(5, 5 + len(gone)))


def test_the_sweep_answers_the_message_trigger_at_its_number(new_session):
    session = new_session(system(filler(9000)), user("Go."), *chat(9)[:-1], trigger_messages=20)
    assert session.run_count == 0
    add(session, user("Twenty."))
    assert session.last_run.trigger == "messages"
