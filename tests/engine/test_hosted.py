"""Anthropic's rules for the tools that it runs itself, and for system text amid a conversation."""

import pytest

from ctxgc.engine.values import Dialect, State
from ctxgc.sessions.collect import collect
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, add, assistant, body, chat, fates, filler, system, user
from tests.providers import check_anthropic, flat

FETCH = {"type": "server_tool_use", "id": "s", "name": "web_fetch", "input": {"url": "a"}}
FETCHED = {"type": "web_fetch_tool_result", "tool_use_id": "s", "content": {"text": filler(300)}}


def own_round(id, words=5, **fields):
    use = {"type": "tool_use", "id": id, "name": "ls", "input": {}, **fields}
    return use, user([{"type": "tool_result", "tool_use_id": id, "content": filler(words)}])


def extend(session, *messages):
    add(session, *messages, dialect=Dialect.ANTHROPIC)
    return session


def valid(session):
    check_anthropic(request := body(session, Dialect.ANTHROPIC))
    return [block for _, block in flat(request)]


@pytest.fixture
def deferred(new_session):
    """A reply that also calls the agent's own tool gets its hosted result with the next one."""
    use, answer = own_round("a")
    late = assistant([FETCHED, {"type": "text", "text": "Read."}])
    return extend(new_session(), user("Go."), assistant([FETCH, use]), answer, late, user("On."))


@pytest.mark.parametrize("number", [2, 5])
def test_a_hosted_call_and_its_late_result_share_one_state(deferred, number):
    set_state(deferred.id, State.PRUNED, OPERATOR, part_ids=[number])
    assert [fates(deferred)[id] for id in (2, 5)] == ["collected"] * 2
    set_state(deferred.id, State.PINNED, OPERATOR, part_ids=[number])
    extend(deferred, *chat(20))
    collect(deferred.id, OPERATOR, budget=1000)
    assert [block for block in valid(deferred) if block in (FETCH, FETCHED)] == [FETCH, FETCHED]


def test_no_marker_comes_between_a_hosted_call_and_its_result(deferred):
    set_state(deferred.id, State.PRUNED, OPERATOR, part_ids=[3])
    assert valid(deferred)[1:3] == [FETCH, FETCHED]


@pytest.mark.parametrize("policy", ["tracing", "expiry"])
def test_hosted_code_stays_for_as_long_as_it_calls_the_agents_tools(new_session, policy):
    session = extend(new_session(policy=policy, budget=1500), user("Go."))
    for n in range(12):
        use, answer = own_round(f"c{n}", 300, caller={"type": "code", "tool_id": "s"})
        extend(session, assistant([use] if n else [FETCH, use]), answer)
        assert FETCH in valid(session)
    assert session.run_count
    extend(session, assistant([FETCHED]), user("On."))
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[3])
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[2])
    assert own_round("c0")[0] in valid(session)


def test_a_hosted_call_that_was_cut_off_and_a_result_with_no_call_are_left_out(new_session):
    session = extend(new_session(), user("Go."), assistant([FETCH]))
    assert FETCH in valid(session)
    extend(session, user("Stop."), assistant([FETCHED, {"type": "text", "text": "Ok."}]))
    assert [block.get("text") for block in valid(session)] == ["Go.", "Stop.", "Ok."]


@pytest.mark.parametrize("pruned", [[3], [5], [3, 5], [5, 6]])
@pytest.mark.parametrize("index", [False, True])
def test_system_text_stays_between_a_users_turn_and_a_reply(new_session, pruned, index):
    turns = [(assistant("Ok."), user(f"Then {n}."), system(f"Rule {n}.")) for n in range(3)]
    history = [user("Go."), *(message for turn in turns for message in turn)]
    session = extend(new_session(consolidated_index=index), *history)
    assert index or body(session, Dialect.ANTHROPIC)["messages"] == history
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=pruned)
    valid(session)
    said = flat(body(session, Dialect.ANTHROPIC))
    assert [b["text"] for role, b in said if role == "system"] == [f"Rule {n}." for n in range(3)]


def test_an_empty_reply_still_parts_system_text_from_the_next_turn(new_session):
    session = extend(new_session(), user("Go."), system("Rule."), assistant([]), user("On."))
    assert [block["text"] for block in valid(session)] == ["Go.", "Rule.", "[empty]", "On."]


EFFORT = system([]) | {"output_config": {"effort": "low"}}
REMOVAL = system([{"type": "tool_removal", "tool": {"type": "tool_reference", "name": "ls"}}])


@pytest.mark.parametrize(
    "history",
    [
        [EFFORT, user("Go."), assistant("Ok."), EFFORT, user("On."), EFFORT],
        [user("Go."), assistant([FETCH, FETCHED]), system("Rule."), assistant("Ok."), user("On.")],
        [user("Go."), system("Brief.") | {"clear_at": "next_user_message"}, REMOVAL],
    ],
    ids=["settings", "after a hosted result", "with fields and blocks"],
)
def test_system_messages_that_the_service_takes_go_out_as_they_came(new_session, history):
    session = extend(new_session(), system("Be kind."), *history)
    assert body(session, Dialect.ANTHROPIC) == {"system": "Be kind.", "messages": history}
    told = extend(new_session(inband_metadata=True, instructions=True), *history)
    set_state(told.id, State.PRUNED, OPERATOR, message_ids=[history.index(user("Go.")) + 1])
    valid(told)
    assert body(told, Dialect.ANTHROPIC)["messages"].count(EFFORT) == history.count(EFFORT)


def test_system_text_waits_while_a_marker_would_cut_a_hosted_call_off(new_session):
    use, answer = own_round("a")
    session = extend(new_session(), user("Go."), assistant([FETCH, use]), answer, system("Rule."))
    extend(session, assistant("Still fetching."))
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[3])
    assert valid(session)[1:3] == [{"type": "text", "text": "Rule."}, FETCH]
    extend(session, assistant([FETCHED, {"type": "text", "text": "Read."}]), user("On."))
    assert [block["text"] for block in valid(session)[-2:]] == ["On.", "Rule."]
