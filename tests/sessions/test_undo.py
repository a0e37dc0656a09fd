import pytest

from ctxgc.engine.values import Dialect, State
from ctxgc.errors import Refused
from ctxgc.models.part_status import ActorKind
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.collect import collect, plan_collection
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.history import export_json
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.setup import Setup, reconfigure
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from ctxgc.sessions.writing import writing
from ctxgc.summaries.jobs import cancel, request_summary
from tests.build import (
    OPERATOR,
    add,
    assistant,
    call,
    chat,
    part,
    result,
    rounds,
    sent,
    sent_text,
    summarize,
    user,
)


def test_undo_goes_back_one_run_at_a_time(new_session):
    session = new_session(user("Go."), *rounds(30))
    payloads = []
    for budget in (5000, 2500):
        payloads.append(sent(session))
        collect(session.id, OPERATOR, budget=budget)
    for payload in reversed(payloads):
        undo(session.id, OPERATOR)
        assert sent(session) == payload
    with pytest.raises(Refused, match="no run to undo"):
        undo(session.id, OPERATOR)


def test_undo_may_exceed_the_budget_until_the_next_write(new_session):
    session = new_session(user("Go."), *rounds(30), budget=3000)
    undo(session.id, OPERATOR)
    sent(session)
    session.refresh_from_db()
    assert (session.health, session.reclaimed_tokens) == ("over_budget", 0)
    add(session, assistant("Done."))
    assert (session.health, session.payload_tokens <= 3000) == ("ok", True)


def test_undoing_a_prune_also_frees_the_result_that_came_after_it(new_session):
    history = [user("Go."), assistant(None, call("a")), result("a", "x")]
    session = new_session(*history[:2])
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[2])
    add(session, history[2])
    undo(session.id, OPERATOR)
    assert sent(session) == history
    assert part(session, 3).state == "AUTO"


def test_an_edit_goes_into_payloads_leaves_the_original_and_can_be_undone(new_session):
    session = new_session(user("Use port 80."))
    edit_part(session.id, 1, "Use port 443.", OPERATOR)
    assert sent(session) == [user("Use port 443.")]
    assert export_json(session, Dialect.OPENAI)["messages"] == [user("Use port 80.")]
    assert export_json(session, Dialect.ANTHROPIC)["messages"] == [user("Use port 80.")]
    assert export_json(session, Dialect.OPENAI, revised=True)["messages"] == [user("Use port 443.")]
    undo(session.id, OPERATOR)
    assert sent(session) == [user("Use port 80.")]


def test_a_preview_is_not_applied_to_a_session_that_has_moved_on(new_session):
    session = new_session(user("Go."), *rounds(30))
    _, version = plan_collection(session.id, 3000)
    add(session, assistant("Done."))
    with pytest.raises(Refused, match="moved on"):
        collect(session.id, OPERATOR, budget=3000, previewed=version)


def test_an_event_does_not_bring_back_the_ledger_of_a_run_that_was_undone(new_session):
    session = new_session(user("Fix it."), *rounds(13), budget=4_000, keep_last_n_messages=2)
    whole = sent(session)
    collect(session.id, OPERATOR)
    request_summary(session.id, OPERATOR)
    cancel(session.id, OPERATOR)
    undo(session.id, OPERATOR)
    collect(session.id, OPERATOR)
    undo(session.id, OPERATOR)
    assert sent(session) == whole


def test_undoing_a_release_withdraws_the_summary_that_has_quoted_the_part_since(new_session):
    secret = user("Never use the server hunter2 again.")
    session = new_session(user("Go."), assistant("ok"), secret, *chat(12), policy="threshold")
    for state in (State.PRUNED, State.AUTO):
        set_state(session.id, state, OPERATOR, message_ids=[3])
    summarize(session)
    assert "hunter2" in session.summary.text
    undo(session.id, OPERATOR)
    undo(session.id, OPERATOR)
    add(session, *chat(1, start=12))
    assert part(session, 3).state == "PRUNED"
    assert "hunter2" not in sent_text(session)


def test_an_agent_cannot_undo_its_pin_once_an_operator_has_confirmed_it(new_session):
    session, agent = new_session(user("Go."), *chat(3)), Actor("bot", ActorKind.AGENT)
    for actor in (agent, OPERATOR):
        set_state(session.id, State.PINNED, actor, message_ids=[3])
    with pytest.raises(Refused, match="an operator confirmed"):
        undo(session.id, agent)
    assert part(session, 3).state == "PINNED"


def test_what_an_undo_brings_back_is_counted_for_the_model_of_today(new_session):
    long = rounds(1, 5_000, start=30)
    session = new_session(user("Go."), *rounds(30), *long, model="gpt-4o", budget=3_000)
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=range(2, 60))
    with writing(session.id) as locked:  # as a request does, which is no run
        reconfigure(locked, Setup(model="claude-sonnet-4-5"), OPERATOR)
    undo(session.id, OPERATOR)
    heap = next_payload(session.id).heap
    stubs = [(part, part.placement) for part in heap.parts.values() if part.placement.stub]
    assert heap.notes.ledger.tokens == heap.meter.count(heap.notes.ledger.text) > 0
    assert heap.notes.note.tokens == heap.meter.count(heap.notes.note.text)
    assert {heap.meter.count_as(part, each.stub) - each.tokens for part, each in stubs} == {0}
