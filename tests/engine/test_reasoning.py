"""Signed and opaque reasoning goes out whole or not at all."""

from ctxgc.engine.values import Dialect, State
from ctxgc.sessions.collect import collect
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from tests.build import (
    OPERATOR,
    add,
    assistant,
    call,
    chat,
    fates,
    filler,
    result,
    rounds,
    sent,
    user,
)

ANTHROPIC = Dialect.ANTHROPIC
TEXT = {"type": "text", "text": "Checking."}
USE = {"type": "tool_use", "id": "t", "name": "ls", "input": {}}
ANSWER = user([{"type": "tool_result", "tool_use_id": "t", "content": "a.py"}])


def thinking(signature):
    return {"type": "thinking", "thinking": "Hmm.", "signature": signature}


def signatures(session):
    contents = (m["content"] for m in sent(session, ANTHROPIC) if isinstance(m["content"], list))
    return [block["signature"] for content in contents for block in content if "signature" in block]


def test_a_prune_in_the_signed_turn_under_way_waits_for_its_end(new_session):
    session, turn = new_session(), assistant([thinking("s1"), TEXT, USE])
    add(session, user("Go."), turn, ANSWER, dialect=ANTHROPIC)

    run = set_state(session.id, State.PRUNED, OPERATOR, part_ids=[3])
    assert sent(session, ANTHROPIC)[1] == turn
    assert run.concessions == ["PRUNE"]

    add(session, assistant("Done."), user("Thanks."), dialect=ANTHROPIC)
    assert sent(session, ANTHROPIC)[1] == assistant([USE])


def test_thinking_made_before_a_change_is_omitted_and_thinking_made_after_is_kept(new_session):
    session = new_session()
    history = [user("Go."), assistant("One."), user("Two."), assistant([thinking("old"), TEXT])]
    add(session, *history, user("Three."), dialect=ANTHROPIC)
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=[2])
    add(session, assistant([thinking("new"), TEXT]), user("Four."), dialect=ANTHROPIC)
    assert signatures(session) == ["new"]
    assert not next_payload(session.id).payload.unbound


def test_thinking_that_stands_before_the_change_stays(new_session):
    session = new_session()
    add(
        session,
        user("Go."),
        assistant([thinking("s1"), TEXT]),
        user("A."),
        *chat(2),
        dialect=ANTHROPIC,
    )
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=[4])
    assert signatures(session) == ["s1"]


def test_validity_outranks_a_pin_on_thinking_and_the_run_says_so(new_session):
    session = new_session()
    add(
        session,
        user("Go."),
        *chat(1),
        assistant([thinking("s1"), TEXT]),
        user("A."),
        dialect=ANTHROPIC,
    )
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[4])
    run = set_state(session.id, State.PRUNED, OPERATOR, message_ids=[2])
    assert signatures(session) == []
    assert run.concessions == ["PIN"]


def test_a_soft_trigger_waits_for_the_signed_turn_to_end(new_session):
    session = new_session(trigger_tokens=1000, keep_last_n_messages=2)
    add(session, user("Go."), *chat(8), assistant([thinking("s1"), USE]), ANSWER, dialect=ANTHROPIC)
    assert session.run_count == 0
    add(session, assistant("Done."), user("Thanks."), dialect=ANTHROPIC)
    assert session.run_count == 1


def test_a_run_that_cannot_wait_keeps_the_turn_and_marks_the_payload(new_session):
    session, turn = new_session(), assistant([thinking("s1"), USE])
    add(session, user("Go."), *chat(8), turn, ANSWER, dialect=ANTHROPIC)
    run = collect(session.id, OPERATOR, budget=800)
    assert sent(session, ANTHROPIC)[-2] == turn
    assert next_payload(session.id).payload.unbound
    assert "UNBOUND" in run.concessions


def test_unknown_fields_and_encrypted_reasoning_travel_with_their_call(new_session):
    signed_call = call("a") | {"extra_content": {"google": {"thought_signature": "abc"}}}
    details = [{"type": "reasoning.encrypted", "data": "gAAAA"}]
    turn = assistant(None, signed_call) | {"reasoning_details": details}
    session = new_session(user("Go."), turn, result("a", filler(200)), *rounds(20), budget=1500)
    set_state(session.id, State.PINNED, OPERATOR, message_ids=[3])
    assert turn in sent(session)


def test_expired_reasoning_leaves_a_stub_while_its_call_stays(new_session):
    turn = assistant(None, call("a")) | {"reasoning_content": filler(100)}
    session = new_session(user("Go."), turn, result("a", "x"), *rounds(6, 5), policy="expiry")
    assert [fates(session)[n] for n in (2, 3)] == ["masked", "live"]
    assert sent(session)[2]["reasoning_content"].startswith("[part 2 masked")


def test_reasoning_that_an_undo_left_unbound_is_so_again_when_a_later_run_is_undone(new_session):
    session = new_session()
    add(session, user("Go."), assistant("Yes?"), user("One."), user("Two."), dialect=ANTHROPIC)
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=[3])
    add(session, assistant([thinking("s1"), TEXT, USE]), ANSWER, dialect=ANTHROPIC)
    undo(session.id, OPERATOR)
    add(session, assistant("Done."), user("Thanks."), dialect=ANTHROPIC)
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=[4])
    assert signatures(session) == []

    undo(session.id, OPERATOR)
    assert signatures(session) == ["s1"]
    assert next_payload(session.id).payload.unbound


def test_signed_reasoning_that_is_released_stays_out_and_says_why(new_session):
    session = new_session()
    add(session, user("Go."), assistant([thinking("s1"), TEXT]), user("On."), dialect=ANTHROPIC)
    for state in (State.PRUNED, State.AUTO):
        set_state(session.id, state, OPERATOR, part_ids=[2])
    assert (signatures(session), session.parts.get(number=2).reason) == ([], "unbound")
