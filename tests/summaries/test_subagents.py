"""What a sub-agent that is made through the API starts with."""

import re

import pytest

from ctxgc.engine.values import Dialect, State
from ctxgc.ops.doctor.data import check_session
from ctxgc.sessions.earlier_payloads import earlier_payload
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.history import export_json
from ctxgc.sessions.setup import Setup
from ctxgc.sessions.state import set_state
from ctxgc.summaries.subagents import create_subagent
from tests.build import (
    OPERATOR,
    add,
    assistant,
    body,
    call,
    chat,
    filler,
    result,
    rounds,
    sent,
    sent_text,
    summarize,
    system,
    user,
)
from tests.providers import check_anthropic, check_openai
from tests.purge.scanning import purge_parts


@pytest.fixture
def spawn(owner):
    return lambda parent, **setup: create_subagent(parent.id, owner, OPERATOR, Setup(**setup))


def without_ids(messages):
    return [re.sub(r'part[ ="]+\d+', "part", str(m["content"])) for m in messages]


def test_it_is_told_what_the_parents_note_says(new_session, spawn):
    paid = [assistant("", call("p", "issue_refund", order_id="A-77")), result("p", "Refunded.")]
    found = assistant("The total is wrong because `add_tax` runs twice.", call("f"))
    talk = [assistant("Ok."), user("Never push to main."), *paid, found, result("f", "Twice.")]
    parent = new_session(user("Ship it."), *talk, assistant("Done."), user("Go on."), *rounds(12))
    summarize(parent)
    text = sent_text(spawn(parent))
    assert ">Never push to main.</person>" in text
    assert "- issue_refund order_id=A-77" in text
    assert "`add_tax` runs twice.\n" in text


@pytest.mark.parametrize("policy", ["tracing", "threshold", "restart"])
@pytest.mark.parametrize("older", [rounds(12), chat(12)[:-1]], ids=["tools", "chat"])
def test_it_starts_with_the_task_the_summary_and_the_messages_after_it(
    new_session, provider, spawn, policy, older
):
    history = [system("You lead."), user("Ship it."), *older]
    parent = new_session(*history, policy=policy, ledger=False)
    summarize(parent)
    before = sent(parent)
    child = spawn(parent)
    assert without_ids(sent(child)) == without_ids(before[1:])
    assert "Reply 1." in sent_text(child)
    assert child.messages.filter(task=True).count() == 1
    assert not [each for each in check_session(child.id) if each.level == "fault"]
    assert sent(parent) == before


@pytest.mark.parametrize("dialect", Dialect)
def test_with_no_summary_it_gets_the_history_behind_its_own_system_text(
    new_session, spawn, dialect
):
    history = [user("Ship it."), *chat(2, 5), assistant("I will delegate.")]
    child = spawn(new_session(system("You lead."), *history))
    add(child, system("You search."), user("Find the bug."), dialect=dialect)
    expected = [system("You search."), *history, user("Find the bug.")]
    assert sent(child) == expected
    assert body(child, Dialect.ANTHROPIC)["system"] == "You search."
    add(child, assistant("Found."), dialect=dialect)
    assert earlier_payload(child.id, child.message_count).render()["messages"] == expected


def test_pins_prunes_and_edits_hold_in_it_and_a_turn_under_way_is_left_out(
    new_session, provider, spawn
):
    parent = new_session(user("Ship it."), *rounds(12), policy="threshold")
    set_state(parent.id, State.PINNED, OPERATOR, message_ids=[3])
    summarize(parent)
    set_state(parent.id, State.PRUNED, OPERATOR, message_ids=[21])
    edit_part(parent.id, 37, "Corrected.", OPERATOR)
    add(parent, assistant("Delegating.", call("d", "delegate"), call("e")), result("e", "Early."))
    child = spawn(parent)
    add(child, user("Find the bug."))
    text = sent_text(child)
    assert all(each in text for each in (filler(200, 0), "Reading file 9.", "Corrected."))
    assert not any(each in text for each in (filler(200, 9), filler(200, 11), "Delegating."))
    assert "No result" not in text
    assert child.parts.filter(state=State.PINNED).count() == 2
    check_openai(body(child))


def test_it_is_collected_to_its_own_budget_and_a_long_history_is_not_copied(new_session, spawn):
    parent = new_session(user("Ship it."), *rounds(80), policy="expiry", budget=3000)
    child = spawn(parent, policy="tracing", budget=1500)
    assert child.payload_tokens <= 1500
    assert filler(200, 79) in sent_text(child)
    assert child.history_tokens < parent.history_tokens / 2


def test_the_parents_signed_reasoning_is_not_sent(new_session, spawn):
    thought = {"type": "thinking", "thinking": "Let me see.", "signature": "s1"}
    parent = new_session(system("You lead."), user("Ship it."))
    add(parent, assistant([thought, {"type": "text", "text": "Ok."}]), dialect=Dialect.ANTHROPIC)
    child = spawn(parent)
    add(child, user("Find the bug."))
    check_anthropic(body(child, Dialect.ANTHROPIC))
    assert "s1" not in str(body(child, Dialect.ANTHROPIC))
    assert "Ok." in sent_text(child)


@pytest.mark.parametrize("secret", ["482913", f"The key is {filler(30)}"], ids=["short", "long"])
def test_a_purged_part_goes_from_the_copies_in_sub_agents_too(new_session, spawn, secret):
    parent = new_session(system("You lead."), user("Ship it."), assistant("PIN?"), user(secret))
    child = spawn(parent)
    add(child, system("You search."))
    grandchild = spawn(child)
    assert secret in sent_text(grandchild)
    purge_parts(parent, 4)
    for each in (parent, child, grandchild):
        each.refresh_from_db()
        assert export_json(each, Dialect.OPENAI)["messages"].count(user("[purged]")) == 1
        assert secret not in sent_text(each)
    assert "You search." in sent_text(child)
