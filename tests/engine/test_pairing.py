"""Calls and results stay paired, even where the recording's were not."""

import json

from ctxgc.engine.layout.build import NO_RESULT, OPENING_FILLER
from ctxgc.engine.values import Dialect, State
from ctxgc.sessions.collect import collect
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.state import set_state
from tests.build import (
    OPERATOR,
    add,
    assistant,
    body,
    call,
    chat,
    fates,
    filler,
    part,
    result,
    rounds,
    sent,
    sent_text,
    system,
    user,
)
from tests.providers import check_anthropic, check_openai


def test_the_tail_never_cuts_a_batch_of_calls(new_session):
    batch = [assistant(None, call("a"), call("b")), result("a", filler(300)), result("b", "two")]
    session = new_session(
        user("Go."), *rounds(6), *batch, assistant("Done."), keep_last_n_messages=2
    )
    for budget in (900, 500):
        collect(session.id, OPERATOR, budget=budget)
        check_openai(body(session))
        assert result("b", "two") in sent(session)


def test_pinned_text_does_not_keep_the_result_beside_it(new_session):
    session = new_session(budget=700, keep_last_n_messages=2)
    use = {"type": "tool_use", "id": "t", "name": "ls", "input": {"path": filler(400, 8)}}
    answer = {"type": "tool_result", "tool_use_id": "t", "content": filler(500, 9)}
    mixed = user([answer, {"type": "text", "text": "Also: no commits."}])
    add(session, user("Go."), assistant([use]), mixed, *chat(8), dialect=Dialect.ANTHROPIC)

    set_state(session.id, State.PINNED, OPERATOR, part_ids=[4])
    assert "Also: no commits." in sent_text(session)
    assert filler(500, 9) not in sent_text(session)
    check_anthropic(body(session, Dialect.ANTHROPIC))

    set_state(session.id, State.PINNED, OPERATOR, part_ids=[3])
    assert part(session, 2).state == "PINNED"
    assert [fates(session)[n] for n in (2, 3, 4)] == ["live"] * 3
    check_anthropic(body(session, Dialect.ANTHROPIC))


def test_an_interrupted_call_gets_a_result(new_session):
    session = new_session(user("Go."), assistant(None, call("a")), user("Stop."))
    assert sent(session)[2:] == [result("a", NO_RESULT), user("Stop.")]


def test_a_call_pending_at_the_end_is_left_alone_until_the_model_is_asked(new_session):
    history = [user("Go."), assistant(None, call("a"))]
    session = new_session(*history)
    assert sent(session) == history
    check_openai(next_payload(session.id, sending=True).render())


def test_a_second_result_for_one_call_is_passed_on_as_text(new_session):
    calls = assistant(None, call("a"), call("b"))
    session = new_session(
        user("Go."), calls, result("a", "one"), result("a", "again"), result("b", "two")
    )
    check_openai(body(session))
    assert sent(session)[2:4] == [result("a", "one"), result("b", "two")]
    assert sent(session)[4]["content"].endswith("again")


def test_an_id_used_again_in_a_later_turn_is_made_unique(new_session):
    turn = assistant(None, call("a"))
    session = new_session(user("Go."), turn, result("a", "first"), turn, result("a", "second"))
    check_openai(body(session))
    check_anthropic(body(session, Dialect.ANTHROPIC))
    assert [part(session, n).group for n in (3, 5)] == [2, 4]


def test_a_late_result_does_not_rewrite_what_was_sent(new_session):
    session = new_session(user("Go."), assistant(None, call("a")), user("Hello?"))
    before = sent(session)
    add(session, result("a", "at last"))
    assert sent(session)[:-1] == before
    assert "at last" in sent(session)[-1]["content"]


def test_a_placeholder_stands_in_until_there_is_a_user_message(new_session):
    session = new_session(system("Be kind."), assistant("How can I help?"))
    assert sent(session)[1] == user(OPENING_FILLER)


def test_arguments_that_were_recorded_cut_off_become_an_object(new_session):
    cut = {"id": "a", "type": "function", "function": {"name": "ls", "arguments": '{"path": "sr'}}
    session = new_session(user("Go."), assistant(None, cut), result("a", "bad arguments"))
    arguments = sent(session)[1]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(arguments) == {"_raw": '{"path": "sr'}


def test_roles_still_alternate_after_a_collection(new_session):
    named = [
        user(f"About ORD-{n}000: {filler(150, n)}") if n % 2 else assistant(filler(150, n))
        for n in range(40)
    ]
    session = new_session(
        system("Be kind."), user("Hello."), *named, budget=2500, keep_last_n_messages=2
    )
    roles = [message["role"] for message in sent(session)]
    assert roles == ["system", *(["user", "assistant"] * len(roles))][: len(roles)]
    assert sent(session)[1] == user("Hello.")
    assert any(m["role"] == "user" and m["content"].startswith("[Note from") for m in sent(session))


def test_a_payload_does_not_end_on_the_assistant_when_the_last_result_is_pruned(new_session):
    session = new_session(
        user("Go."), assistant("Looking.", call("a", key="hunter2")), result("a", "secret")
    )
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=[3])
    check_openai(body(session))
    assert sent(session)[-1] == result("a", "[part 4 pruned]")
    assert "hunter2" not in sent_text(session)
