import json
import re

import pytest

from ctxgc.agent.tools import run_tool
from ctxgc.engine.values import State
from ctxgc.errors import Refused
from ctxgc.llm.tools import parse_tool_call
from ctxgc.sessions.state import set_state
from ctxgc.sessions.undo import undo
from ctxgc.summaries.compression import request_compression
from ctxgc.summaries.work import run_job
from tests.build import (
    OPERATOR,
    add,
    assistant,
    call,
    filler,
    part,
    result,
    rounds,
    sent,
    sent_text,
    user,
)
from tests.scripted import reply

INVOICE = f"Invoice INV-20931 is disputed.\n{filler(3000)}"


@pytest.fixture
def session(new_session):
    return new_session(
        user("Go."), assistant(None, call("i")), result("i", INVOICE), *rounds(12), budget=4000
    )


def use(session, name, **arguments):
    return run_tool(parse_tool_call(name, json.dumps(arguments)), session.id, "bot")


def test_search_finds_what_was_collected_and_recall_gives_it_back_whole_in_pages(session):
    add(
        session,
        assistant(None, call("s", "search_full_conversation_history", keywords="INV-20931")),
    )
    found = use(session, "search_full_conversation_history", keywords=["INV-20931"])
    assert re.findall(r"\[part (\d+)", found) == ["3"]
    pages, offset = [], 0
    while offset is not None:
        page = use(session, "recall", part_ids=[3], offset=offset)
        text, _, more = page.partition("\n")[2].partition("\n\n[There is more")
        pages.append(text)
        offset = int(re.search(r"offset (\d+)", more)[1]) if more else None
    assert len(pages) > 3
    assert "".join(pages) == INVOICE


def test_the_state_tools_pin_and_prune_but_defer_to_an_operator(session):
    use(session, "set_message_pruning_state", message_ids=[5], new_state="pinned")
    assert (part(session, 6).state, part(session, 6).state_by_kind) == ("PINNED", "agent")
    assert re.search(
        r"Part 6, tool_result, \d+ tokens, PINNED", use(session, "create_consolidated_index")
    )
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[1])
    with pytest.raises(Refused, match="an operator set part 1"):
        use(session, "set_part_pruning_state", part_ids=[1], new_state="PRUNED")


def test_the_mode_can_be_switched_and_the_log_cleared_for_the_agent_alone(session):
    use(session, "set_inject_inband_metadata", enabled=True)
    assert sent(session)[0]["content"].startswith("[message 1")
    use(session, "set_inject_inband_metadata", enabled=False)
    assert "Latest log records" in sent_text(session)
    use(session, "clear_garbage_collector_logs")
    assert "Latest log records" not in sent_text(session)
    assert not session.runs.exclude(clearing=None).exists()


def test_a_summary_is_made_on_request_and_reported(session):
    assert "A summary now stands" in use(session, "summarize_full_conversation_history")
    info = use(session, "get_conversation_memory_info")
    assert "History: 27 messages" in info
    assert "## Summary, version 1\nNo findings." in info


def test_the_summarize_tool_gives_the_start_and_the_info_tool_the_files_that_exist(
    session, settings, tmp_path
):
    settings.WORKING_DIR = tmp_path
    assert "- Files: none\n" in use(session, "get_conversation_memory_info")
    answer = use(session, "summarize_full_conversation_history")
    session.refresh_from_db()
    assert f"The summary begins:\n{session.summary.text[:150]}" in answer
    files = [tmp_path / session.id / name for name in ("history.md", "summary.md")]
    assert f"- Files: {files[0]}, {files[1]}\n" in use(session, "get_conversation_memory_info")
    assert session.summary.text in files[1].read_text()


@pytest.mark.parametrize("policy", ["tracing", "expiry"])
def test_turning_off_headers_that_are_off_changes_nothing(new_session, policy):
    session = new_session(user("Go."), *rounds(3), policy=policy)
    before = sent(session)
    assert "nothing changed" in use(session, "set_inject_inband_metadata", enabled=False)
    session.refresh_from_db()
    assert (sent(session), session.overrides) == (before, {})


def test_the_index_tool_marks_what_is_pruned_under_any_policy(session):
    use(session, "set_message_pruning_state", message_ids=[24], new_state="PRUNED")
    assert "- Messages 24-25: PRUNED\n" in use(session, "create_consolidated_index")


def state_call(name, state, **ids):
    return call(name, f"set_{name}_pruning_state", new_state=state, **ids)


def test_a_compression_turn_is_one_run_within_bounds_and_can_be_undone(new_session, provider):
    session = new_session(user("Go."), *rounds(6))
    set_state(session.id, State.PINNED, OPERATOR, message_ids=[4])
    before = sent(session)
    choices = [
        state_call("message", "PRUNED", message_ids=[1, 2, 4, 99]),
        state_call("part", "PINNED", part_ids=[10]),
    ]
    provider.script = [reply(None, "tool_calls", tool_calls=choices)]
    run_job(request_compression(session.id, OPERATOR).id)

    assert "## Context index" in provider.prompts[0]
    assert len(provider.requests[0]["tools"]) == 2
    assert [part(session, n).state for n in (1, 2, 4, 7, 10)] == [
        "AUTO",
        "PRUNED",
        "PRUNED",
        "PINNED",
        "PINNED",
    ]
    run = session.runs.latest("number")
    assert (run.number, run.actor, run.note) == (
        2,
        "gpt-4o-mini",
        "Compression turn; 4 of its choices were not allowed",
    )
    undo(session.id, OPERATOR)
    assert sent(session) == before


def test_an_agent_that_prunes_several_messages_is_told_of_the_pins_that_stay(new_session):
    session = new_session(user("Go."), *rounds(3))
    use(session, "set_part_pruning_state", part_ids=[2], new_state="PINNED")
    set_state(session.id, State.PINNED, OPERATOR, part_ids=[5])
    said = use(session, "set_message_pruning_state", message_ids=[2, 4], new_state="PRUNED")
    assert "Left 2 pinned parts alone." in said
    assert [part(session, n).state for n in (2, 3, 5, 6)] == ["PINNED", "PRUNED"] * 2


def test_a_compression_turn_that_prunes_several_messages_leaves_their_pins(new_session, provider):
    session = new_session(user("Go."), *rounds(6))
    use(session, "set_part_pruning_state", part_ids=[2], new_state="PINNED")
    choice = state_call("message", "PRUNED", message_ids=[2, 4])
    provider.script = [reply(None, "tool_calls", tool_calls=[choice])]
    run_job(request_compression(session.id, OPERATOR).id)
    assert [part(session, n).state for n in (2, 3, 5)] == ["PINNED", "PRUNED", "PRUNED"]
    assert "1 of its choices" in session.runs.latest("number").note


def test_a_compression_turn_with_a_garbled_call_changes_nothing(session, provider):
    choices = [
        state_call("message", "PRUNED", message_ids=[20]),
        state_call("part", "GONE", part_ids=[3]),
    ]
    provider.script = [reply(None, "tool_calls", tool_calls=choices)]
    run_job(request_compression(session.id, OPERATOR).id)
    assert not session.parts.exclude(state="AUTO").exists()
    assert "new_state" in session.runs.latest("number").note


def test_a_policy_can_ask_for_a_compression_turn_at_each_trigger(new_session, provider):
    session = new_session(user("Go."), *rounds(20), budget=3000, compression_turn=True)
    assert sorted(session.jobs.values_list("kind", "trigger")) == [
        ("compression", "budget"),
        ("summary", "budget"),
    ]


def test_a_compression_turn_with_no_model_says_what_is_needed(session):
    with pytest.raises(Refused, match="CTXGC_SUMMARIZER_URL"):
        request_compression(session.id, OPERATOR)
