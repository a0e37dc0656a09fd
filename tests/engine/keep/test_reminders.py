"""System messages that recur in mid-conversation."""

from dataclasses import replace
from itertools import pairwise

import pytest

from ctxgc.engine.heap import Heap
from ctxgc.engine.intake import append_to_heap
from ctxgc.engine.keep.reminders import superseded_ids
from ctxgc.engine.limits import ModelInfo, limits_for
from ctxgc.engine.policy import BUILT_IN_POLICIES, Policy
from ctxgc.engine.summaries import unsummarized_parts
from ctxgc.engine.values import Dialect, Reason, State
from ctxgc.formats.messages import read_messages
from ctxgc.formats.render import render_payload
from ctxgc.sessions.collect import collect
from ctxgc.sessions.undo import undo
from tests.build import OPERATOR, add, assistant, filler, rounds, sent, system, user
from tests.engine.replaying import payloads
from tests.providers import check_anthropic

RULE = system("From now on, never push to main.")
TODO = "Use the task tools.\n\nHere are the existing tasks:\n\n#1. [{}] Parse\n#2. [pending] Test"


def wrapped(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def reminder(n):
    return system(wrapped(f"You have used {1_000 + 317 * n} tokens.\n{filler(150)}"))


def anthropic_round(n):
    use = {"type": "tool_use", "id": f"c{n}", "name": "Read", "input": {"path": f"m{n}.py"}}
    output = {"type": "tool_result", "tool_use_id": f"c{n}", "content": filler(100, n + 1)}
    return [assistant([use]), user([output])]


def long_run(turns, dialect=Dialect.OPENAI):
    history = [system("Be careful."), user("Fix it.")]
    for n in range(turns):
        history += anthropic_round(n) if dialect is Dialect.ANTHROPIC else rounds(1, 100, n)
        history += [*[RULE] * (n == 4), *[reminder(n)] * (n % 3 == 0)]
    return history


def heap_of(*raws):
    messages = [each.message for each in read_messages(list(raws), Dialect.ANTHROPIC)]
    return append_to_heap(Heap(Policy(), limits_for(ModelInfo(), Policy(), 4_000)), messages)


def two_turns(older, newer):
    return heap_of(user("Go."), older, assistant("Yes."), user("More."), newer)


@pytest.mark.parametrize(
    ("older", "newer", "goes"),
    [
        ("Be brief.", "Be brief.", True),
        (
            "<total_tokens>9,500 tokens left</total_tokens>",
            "<total_tokens>80 tokens left</total_tokens>",
            True,
        ),
        ("Token usage: 10/200; 190 remaining", "Token usage: 1,010/2,000; 990 remaining", True),
        ("Current time: 2026-01-02 09:15", "Current time: 2026-01-03 10:00", True),
        (wrapped("You made 9 calls."), wrapped("You made 14 calls."), True),
        (TODO.format("pending"), TODO.format("completed"), True),
        (wrapped("Plan."), wrapped("Test.") + wrapped("Plan."), True),
        (wrapped("Test.") + wrapped("Plan."), wrapped("Plan."), False),
        (TODO.format("pending") + "\n\nNever push.", TODO.format("completed"), False),
        ("Leave order 12 alone.", "Leave order 13 alone.", False),
        ("Order 12 has 5 left.", "Order 13 has 4 left.", False),
        (wrapped("step1.py has changed."), wrapped("step2.py has changed."), False),
        (wrapped("Do not merge #12."), wrapped("Do not merge #13."), False),
    ],
)
def test_only_a_message_that_newer_ones_repeat_is_superseded(older, newer, goes):
    assert superseded_ids(two_turns(system(older), system(newer))) == ({2} if goes else set())


def test_leading_text_settings_opaque_blocks_and_pins_stay():
    setting = RULE | {"output_config": {"effort": "low"}}
    opaque = system([{"type": "text", "text": "Hm."}, {"type": "tool_removal", "name": "rm"}])
    assert not superseded_ids(two_turns(setting, setting))
    assert not superseded_ids(two_turns(opaque, opaque))
    assert not superseded_ids(heap_of(RULE, RULE, user("Go."), assistant("Yes."), RULE))
    assert not superseded_ids(replace(two_turns(RULE, RULE), inherited=1))
    assert not superseded_ids(two_turns(RULE, RULE).with_states({2: State.PINNED}))
    assert not superseded_ids(two_turns(RULE, RULE).with_states({5: State.PRUNED}))


def test_older_copies_do_not_call_for_a_summary():
    heap = heap_of(*long_run(30, Dialect.ANTHROPIC))
    assert superseded_ids(heap).isdisjoint(part.id for _, part in unsummarized_parts(heap))


@pytest.mark.parametrize("dialect", [Dialect.OPENAI, Dialect.ANTHROPIC])
@pytest.mark.parametrize("policy", BUILT_IN_POLICIES)
def test_a_long_run_with_reminders_keeps_fitting(policy, dialect):
    turns = payloads(*long_run(90, dialect), policy=policy, dialect=dialect, budget=3_000)
    for n, (before, after) in enumerate(pairwise(turns)):
        assert reminder(n - n % 3) in after.messages
        assert (RULE in after.messages) == (n >= 4)
        assert "You have used" not in after.note + after.turn.payload.entries[0].pieces[0].text
        if not (after.turn.runs or policy == "expiry"):
            assert after.messages[: len(before.messages)] == before.messages
        body = render_payload(after.turn.payload, [], Dialect.ANTHROPIC)
        check_anthropic({"model": "m", "max_tokens": 100, **body})
    changes = [change for each in turns for run in each.turn.runs for change in run.changes]
    reasons = {c.after.placement.reason for c in changes if "You have used" in c.after.text}
    assert reasons == {Reason.REPEATED}


def test_a_stored_session_stays_healthy_and_undo_brings_the_copies_back(new_session):
    session = new_session(budget=3_000)
    history = long_run(75)
    for start in range(0, len(history), 7):
        add(session, *history[start : start + 7])
        assert session.health == "ok"
    add(session, reminder(98), *rounds(1, start=98), reminder(99))
    before = sent(session)
    collect(session.id, OPERATOR, budget=2_000)
    assert [m for m in sent(session) if m["role"] == "system"] == [history[0], RULE, reminder(99)]
    undo(session.id, OPERATOR)
    assert sent(session) == before
