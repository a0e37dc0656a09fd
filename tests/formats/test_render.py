import json

from anthropic.types.beta import BetaMessage

from ctxgc.engine.values import Dialect, State
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.sessions.history import export_json
from ctxgc.sessions.state import set_state
from tests.build import OPERATOR, add, assistant, body, call, result, sent, system, user

ANTHROPIC = Dialect.ANTHROPIC
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
OPENAI_TOOLS = [{"type": "function", "function": {"name": "ls", "parameters": SCHEMA}}]
ANTHROPIC_TOOLS = [{"name": "ls", "input_schema": SCHEMA}]
OPENAI_HISTORY = [
    system("Be kind."),
    user("Go."),
    assistant("Looking.", call("a", "ls", path="x"), call("b", "ls", path="y")),
    result("a", "one"),
    result("b", "two"),
    user("And?"),
]
ANTHROPIC_HISTORY = [
    user("Go."),
    assistant(
        [
            {"type": "text", "text": "Looking."},
            {"type": "tool_use", "id": "a", "name": "ls", "input": {"path": "x"}},
            {"type": "tool_use", "id": "b", "name": "ls", "input": {"path": "y"}},
        ]
    ),
    user(
        [
            {"type": "tool_result", "tool_use_id": "a", "content": "one"},
            {"type": "tool_result", "tool_use_id": "b", "content": "two"},
            {"type": "text", "text": "And?"},
        ]
    ),
]


def test_an_openai_history_goes_out_in_anthropics_format(new_session):
    session = new_session(*OPENAI_HISTORY, tools=OPENAI_TOOLS)
    expected = {"system": "Be kind.", "messages": ANTHROPIC_HISTORY}
    assert body(session, ANTHROPIC) == {**expected, "tools": ANTHROPIC_TOOLS}
    assert export_json(session, ANTHROPIC) == expected


def test_an_anthropic_history_goes_out_in_openais_format(new_session):
    session = new_session(tools=ANTHROPIC_TOOLS)
    add(session, system("Be kind."), *ANTHROPIC_HISTORY, dialect=ANTHROPIC)
    assert body(session) == {"messages": OPENAI_HISTORY, "tools": OPENAI_TOOLS}
    assert export_json(session, Dialect.OPENAI) == {"messages": OPENAI_HISTORY}
    assert sent(session, ANTHROPIC) == ANTHROPIC_HISTORY


def test_a_reply_appended_as_it_came_loses_the_fields_that_a_request_may_not_have(new_session):
    session, text = new_session(), [{"type": "text", "text": "Hi."}]
    reply = dict.fromkeys(BetaMessage.model_fields, "x") | assistant(text)
    add(session, user("Hi."), reply, dialect=ANTHROPIC)
    assert sent(session, ANTHROPIC)[1] == assistant(text)
    assert export_json(session, ANTHROPIC)["messages"][1] == reply


def test_a_streamed_block_that_was_left_incomplete_is_no_part_of_the_reply():
    reader, text = DIALECTS[ANTHROPIC].reply_reader(), {"type": "text", "text": "Hi."}
    for index, block in enumerate([text, {"type": "tool_use", "id": "t", "name": "ls"}]):
        start = {"type": "content_block_start", "content_block": block}
        for event in (start, {"type": "content_block_stop", "incomplete": block is not text}):
            reader.feed(f"data: {json.dumps(event | {'index': index})}\n\n".encode())
    reader.feed(b'data: {"type": "message_stop"}\n\n')
    assert reader.reply().message == assistant([text])


def test_only_the_last_four_cache_markers_are_sent(new_session):
    session = new_session()
    for n in range(6):
        marked = {"type": "text", "text": str(n), "cache_control": {"type": "ephemeral"}}
        add(session, user([marked]), assistant("Ok."), dialect=ANTHROPIC)
    kept = ["cache_control" in m["content"][0] for m in sent(session, ANTHROPIC)[::2]]
    assert kept == [False, False, True, True, True, True]


def test_a_hosted_tools_blocks_go_together_and_take_their_citations_along(new_session):
    session = new_session()
    searched = assistant(
        [
            {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
            {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
            {"type": "text", "text": "Found.", "citations": [{"encrypted_index": "abc"}]},
        ]
    )
    add(session, user("Search."), searched, user("Thanks."), dialect=ANTHROPIC)
    assert sent(session, ANTHROPIC)[1] == searched
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[3])
    assert sent(session, ANTHROPIC)[1] == assistant([{"type": "text", "text": "Found."}])


def test_custom_and_legacy_calls_are_paired(new_session):
    custom = {"id": "p", "type": "custom", "custom": {"name": "patch", "input": "*** Begin"}}
    legacy = assistant() | {"function_call": {"name": "ls", "arguments": "{}"}}
    answer = {"role": "function", "name": "ls", "content": "a.py"}
    session = new_session(user("Go."), assistant(None, custom), result("p", "ok"), legacy, answer)
    messages = sent(session)
    assert messages[1] == assistant(None, custom)
    assert messages[4]["tool_call_id"] == messages[3]["tool_calls"][0]["id"]


def test_a_code_block_can_be_pruned_from_the_middle_of_a_message(new_session):
    session = new_session(user("Go."), assistant("Before\n```\ncode\n```\nAfter"), user("Ok."))
    set_state(session.id, State.PRUNED, OPERATOR, part_ids=[3])
    assert sent(session)[1] == assistant("Before\nAfter")
