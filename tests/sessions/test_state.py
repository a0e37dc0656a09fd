import pytest

from ctxgc.engine.values import State
from ctxgc.errors import NotFound, Refused
from ctxgc.models.part_status import ActorKind
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from tests.build import (
    OPERATOR,
    add,
    assistant,
    call,
    fates,
    filler,
    part,
    result,
    rounds,
    sent,
    sent_text,
    user,
)

AGENT = Actor("bot", ActorKind.AGENT)


def test_pinning_a_collected_result_brings_it_back_with_its_call(new_session):
    history = [user("Go."), *rounds(30)]
    session = new_session(*history, budget=3000)
    assert fates(session)[4] == "collected"
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[4], note="The spec")
    assert history[2] in sent(session)
    pinned_call = part(session, 3)
    assert (pinned_call.state, pinned_call.state_by, pinned_call.state_note) == (
        "PINNED",
        "dana",
        "The spec",
    )


def test_a_pruned_part_is_out_until_it_is_released(new_session):
    history = [user("Go."), *rounds(3)]
    session = new_session(*history)
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=[2])
    assert sent(session) == [history[0], *history[3:]]
    set_state(session.id, State.AUTO, OPERATOR, message_ids=[2])
    assert sent(session) == history


def test_a_result_takes_the_state_of_a_call_that_was_pinned_while_it_ran(new_session):
    session = new_session(user("Go."), assistant(None, call("a")))
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[2])
    add(session, result("a", "x"))
    assert (part(session, 3).state, part(session, 3).state_by) == ("PINNED", "dana")


def test_unknown_ids_are_reported_and_nothing_is_set(new_session):
    session = new_session(user("Go."), assistant("Ok."))
    with pytest.raises(NotFound, match="no part 0, 9; its parts are 1 to 2"):
        set_state(session.id, State.PINNED, OPERATOR, part_ids=[1, 9, 0])
    assert part(session, 1).state == "AUTO"


def test_setting_the_state_that_a_part_has_logs_nothing(new_session):
    assert set_state(new_session(user("Go.")).id, State.AUTO, OPERATOR, part_ids=[1]) is None


def test_an_agent_cannot_override_an_operator(new_session):
    session = new_session(user("Go."))
    set_state(session.id, State.PINNED, AGENT, part_ids=[1])
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[1])
    with pytest.raises(Refused, match="an operator set part 1 to PINNED"):
        set_state(session.id, State.PRUNED, AGENT, part_ids=[1])


def test_a_pin_and_the_collection_that_it_causes_are_undone_together(new_session):
    big = [assistant(None, call("a")), result("a", filler(1500))]
    session = new_session(user("Go."), *big, *rounds(20), budget=3500)
    before = sent(session)
    run = set_state(session.id, State.PINNED, OPERATOR, part_ids=[3])
    assert (run.kind, run.trigger) == ("state", "")
    assert filler(1500) in sent_text(session)
    undo(session.id, OPERATOR)
    assert sent(session) == before


def test_pruning_a_collected_part_becomes_the_reason_for_its_absence(new_session):
    def standing():
        return session.parts.values_list("fate", "reason", "fate_run").get(number=number)

    session = new_session(user("Go."), *rounds(30), budget=2000)
    number = session.parts.filter(fate="collected").earliest("number").number
    before = standing()
    run = set_state(session.id, State.PRUNED, OPERATOR, part_ids=[number])
    assert standing() == ("collected", "pruned", run.number)
    undo(session.id, OPERATOR)
    assert standing() == before
