from ctxgc.engine.policy import UNLIMITED
from ctxgc.engine.values import State
from ctxgc.sessions.edit import set_max_depth
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, add, assistant, call, chat, fates, part, result, rounds, user
from tests.histories import IMAGE_URL


def test_a_tool_call_is_masked_at_depth_eight_and_results_do_not_add_depth(new_session):
    session = new_session(user("Go."), *rounds(8, 20), policy="expiry")
    assert set(fates(session).values()) == {"live"}
    add(session, *rounds(1, 20, start=8))
    assert [fates(session)[n] for n in (2, 3, 4, 6)] == ["live", "masked", "masked", "live"]
    assert part(session, 4).stub == "[part 4 masked: read_file(src/module_0.py) → 3 lines]"
    assert (session.last_run.trigger, part(session, 4).reason) == ("expiry", "expired")


def test_a_message_with_only_stubs_left_is_collected_with_a_record(new_session):
    turn = [assistant(None, call("a")), result("a", "x")]
    session = new_session(user("Go."), *turn, *chat(4, 5), policy="expiry")
    assert [fates(session)[n] for n in (2, 3)] == ["collected", "collected"]
    assert part(session, 3).records.get().new_reason == "expired"


def test_the_task_and_pins_never_expire_but_a_released_part_does_at_once(new_session):
    session = new_session(user("Go."), *chat(1, 5), policy="expiry", max_depth_text=3)
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[3])
    add(session, *chat(4, 5))
    assert [fates(session)[n] for n in (1, 2, 3)] == ["live", "collected", "live"]
    set_state(session.id, State.AUTO, OPERATOR, part_ids=[3])
    assert fates(session)[3] == "collected"


def test_a_parts_own_depth_beats_its_tools_which_beats_the_policys(new_session):
    calls = [call("a", "grep"), call("b", "grep"), call("c", "ls")]
    results = [result(id, "x") for id in "abc"]
    session = new_session(
        user("Go."),
        assistant("Look.", *calls),
        *results,
        policy="expiry",
        tool_max_depths={"grep": 2},
    )
    set_max_depth(session.id, 4, UNLIMITED, OPERATOR)
    add(session, *chat(1, 5))
    assert [fates(session)[n] for n in (3, 4, 5)] == ["masked", "live", "live"]
    add(session, *chat(10, 5))
    assert [fates(session)[n] for n in (3, 4, 5)] == ["masked", "live", "masked"]


def test_a_blob_is_masked_at_depth_four_and_a_thought_at_six(new_session):
    thought = {**assistant("Show me."), "reasoning_content": "Hmm."}
    shown = user([IMAGE_URL, {"type": "text", "text": "Here."}])
    session = new_session(user("Go."), thought, shown, policy="expiry")
    masked = []
    for message in chat(3, 5):
        add(session, message)
        masked.append([number for number, fate in fates(session).items() if fate == "masked"])
    assert masked == [[], [], [], [4], [2, 4], [2, 4]]
