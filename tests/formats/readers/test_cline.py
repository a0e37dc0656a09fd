import json

from ctxgc.engine.keep.authorship import Voice, voices_by_part
from ctxgc.engine.values import Dialect
from ctxgc.sessions.append import append
from ctxgc.sessions.history import export_json, read_history
from tests.formats.readers.reading import one, outline, payloads

DETAILS = "<environment_details>\nACT MODE\n</environment_details>"


def said(role, *blocks, **fields):
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    return {"role": role, "content": content, **fields}


def use(id, name):
    return {"type": "tool_use", "id": id, "name": name, "input": {}, "call_id": id}


TASK = [
    said("user", "<task>\nBehebe den Fehler.\n</task>", DETAILS, ts=1767323045000),
    said("assistant", use("a", "grep"), use("b", "run"), modelInfo={"modelId": "gpt-5"}),
    said(
        "user",
        *("[run for 'make\ntest'] Result:", "<answer>4</answer>", "[grep for 'x'] Result:\nnone"),
        "The user provided feedback:\n<feedback>\nKeine Tabs.\n</feedback>",
        "\n\t# TODO LIST UPDATE REQUIRED - list the steps",
        DETAILS,
    ),
    said("assistant", use("c", "browser")),
    said("user", "The page is open. It says <answer>Buy now.</answer>", DETAILS),
]


def test_results_in_the_users_text_answer_their_calls(new_session):
    conversation = one(TASK)
    assert (conversation.title, conversation.model) == ("Behebe den Fehler.", "gpt-5")
    assert conversation.time.year == 2026
    openai, anthropic = payloads(new_session, conversation)
    results = {m["tool_call_id"]: m["content"] for m in openai["messages"] if m["role"] == "tool"}
    assert "<answer>4</answer>" in str(results["b"])
    assert "none" in str(results["a"])
    assert "The page is open." in str(results["c"])
    assert not any(field in json.dumps(anthropic) for field in ('"ts"', "modelInfo", "call_id"))


def test_only_what_was_typed_is_the_persons(new_session):
    session = new_session()
    append(session.id, one(TASK).messages)
    session.refresh_from_db()
    messages = [received.message for received in read_history(session)]
    voices = voices_by_part(messages)
    typed = [p.text for m in messages for p in m.parts if voices[p.id] is Voice.PERSON]
    assert typed == [TASK[0]["content"][0]["text"], TASK[2]["content"][3]["text"]]


def test_an_export_equals_the_file(new_session):
    session = new_session()
    append(session.id, one(TASK).messages)
    session.refresh_from_db()
    assert export_json(session, Dialect.ANTHROPIC)["messages"] == TASK


def test_roo_codes_summary_does_not_come_between_a_call_and_its_result(new_session):
    result = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
    conversation = one(
        [
            said("user", "<task>Go.</task>", DETAILS),
            {"type": "reasoning", "encrypted_content": "x", "summary": []},
            said("assistant", {"type": "reasoning", "text": "Look."}, use("a", "grep")),
            said("assistant", "We looked.", use("a", "grep"), isSummary=True),
            said("user", result),
        ]
    )
    assert outline(conversation)[1:] == ["assistant: (Look.) | grep{}", "user: =ok"]
    assert "We looked." in conversation.events[0].text
    payloads(new_session, conversation)


def test_a_request_keeps_its_system_text_and_tools():
    tools = [{"name": "grep", "input_schema": {}}]
    conversation = one({"system": "Be brief.", "tools": tools, "messages": TASK})
    assert (outline(conversation)[0], conversation.tools) == ("system: Be brief.", tools)
