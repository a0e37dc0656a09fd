import re

import pytest

from ctxgc.engine.values import State
from ctxgc.sessions.earlier_payloads import earlier_payload
from ctxgc.sessions.payload import next_payload
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from tests.build import OPERATOR, add, assistant, call, chat, result, rounds, sent, system, user


def test_inband_headers_give_ids_and_never_change(new_session):
    asked = user("Go.") | {"name": "mia", "timestamp": "2026-03-01T09:30:00Z"}
    session = new_session(asked, assistant(None, call("a")), result("a", "x"), inband_metadata=True)
    before = sent(session)
    assert before[0]["content"] == (
        "[message 1 · user mia · 2026-03-01 09:30:00 UTC]\n\n[part 1 · text · 2 tokens]\nGo."
    )
    assert "[part 2 · tool_call" in before[1]["content"]
    assert re.fullmatch(
        r"\[message 3 · tool.*\]\n\[part 3 · tool_result · 1 tokens\]\nx", before[2]["content"]
    )
    add(session, *rounds(3))
    assert sent(session)[:3] == before


def test_the_index_trails_the_payload_and_is_not_stored(new_session):
    session = new_session(user("Go."), *chat(2, 5), *rounds(1, 5), policy="expiry", model="gpt-4o")
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=[2, 3])
    set_state(session.id, State.PINNED, OPERATOR, message_ids=[4])
    index = sent(session)[-1]["content"]
    assert f"- Id: {session.id}\n- Model: gpt-4o\n" in index
    assert "- Messages 2-3: PRUNED\n" in index
    assert re.search(r"Part 4, text, \d+ tokens, PINNED: \w+", index)
    assert re.search(r"Part 7, tool_call, \d+ tokens, AUTO, depth left 8: read_file\(src/", index)
    assert re.search(r"part 3 collected \(pruned\), \d+ tokens reclaimed", index)
    assert session.messages.count() == 7


def test_the_session_block_lists_a_running_call_without_coming_after_it(new_session):
    pending = assistant(None, call("a", "deploy"))
    session = new_session(user("Go."), pending, policy="expiry")
    assert sent(session)[-1] == pending
    assert "Tool calls still running: part 2 deploy" in sent(session)[-2]["content"]


def test_instructions_join_the_one_system_message_and_count_as_metadata(new_session):
    session = new_session(system("Be kind."), user("Go."), policy="expiry", max_depth_thought=-1)
    (told,) = [message["content"] for message in sent(session) if message["role"] == "system"]
    assert told.startswith("Be kind.\n\n")
    assert "text 108, tool call 8, thought unlimited, blob 4" in told
    shares = next_payload(session.id).payload.shares
    assert shares["system"] < 10 < shares["metadata"]


def index_of(session):
    return sent(session)[-1]["content"].partition("## Context index\n")[2]


@pytest.mark.parametrize("tail", [chat(49, 30), rounds(12, 5)], ids=["chat", "tools"])
def test_the_tokens_in_use_are_those_of_the_whole_payload_with_its_index(new_session, tail):
    session = new_session(user("Go."), *tail, policy="expiry", model="gpt-4o")
    tokens = next_payload(session.id).payload.tokens
    assert f"- In use: {tokens} tokens" in sent(session)[-1]["content"]


def test_the_index_tells_what_is_pruned_from_what_has_expired(new_session):
    session = new_session(user("Go."), *chat(6, 5), policy="expiry", max_depth_text=4)
    assert "- Messages 2-9: collected\n" in index_of(session)
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=[4, 5])
    pruned = "- Messages 2-3: collected\n- Messages 4-5: PRUNED\n- Messages 6-9: collected\n"
    assert pruned in index_of(session)
    set_state(session.id, State.AUTO, OPERATOR, message_ids=[4, 5])
    assert "PRUNED" not in index_of(session)
    undo(session.id, OPERATOR)
    assert pruned in index_of(session)

    before = sent(session)
    add(session, *chat(1, 5, start=6))
    assert "- Messages 4-5: PRUNED\n- Messages 6-11: collected\n" in index_of(session)
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=[6])
    assert earlier_payload(session.id, 14).render()["messages"] == before


def test_the_index_lists_a_pruned_part_of_a_message_that_is_not_all_pruned(new_session):
    session = new_session(user("Go."), *rounds(2, 5), policy="expiry", max_depth_text=3)
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[3])
    assert "file 0.\n  - Part 3, PRUNED\n- Message 3: PRUNED\n" in index_of(session)
    add(session, *chat(1, 5))
    assert "- Message 2: collected\n  - Part 3 of message 2, PRUNED\n" in index_of(session)


def test_only_the_newest_prunes_are_listed_so_the_index_does_not_grow(new_session):
    session = new_session(user("Go."), *chat(40, 5), policy="expiry", max_depth_text=2, budget=1000)
    set_state(session.id, State.PRUNED, OPERATOR, message_ids=range(2, 70, 2))
    assert "- Messages 2-63: collected or pruned\n- Message 64: PRUNED\n" in index_of(session)
    assert index_of(session).count("PRUNED") == 3
    assert session.payload_tokens <= 1000
