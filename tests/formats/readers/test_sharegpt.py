import json

from tests.formats.readers.reading import conversations, faults, one, outline, payloads


def sample(*turns, **fields):
    return {"conversations": [{"from": who, "value": value} for who, value in turns], **fields}


def test_calls_and_tools_are_json_text(new_session):
    calls = json.dumps([{"name": "add", "arguments": {"n": n}} for n in (1, 2)])
    turns = ("Human", "Sum."), ("function_call", calls), ("observation", "[2, 3]"), ("GPT", "5")
    conversation = one(sample(*turns, system="Count.", tools='[{"name": "add"}]'))
    assert outline(conversation) == [
        *("system: Count.", "user: Sum.", 'assistant: add{"n":1} | add{"n":2}'),
        *("tool: =2", "tool: =3", "assistant: 5"),
    ]
    assert payloads(new_session, conversation)[1]["tools"][0]["name"] == "add"


def test_real_repeats_survive():
    assert (
        len(one(sample(("user", "ok"), ("bot", "ok"), ("bot", "ok"), ("user", "ok"))).messages) == 4
    )


def test_damaged_tools_and_turns_leave_the_rest():
    body = sample(("human", "Sum."), ("function_call", "{cut"), tools="[")
    assert faults(body) == [
        ("line 1, message 2", "a tool call is not valid JSON"),
        ("line 1", '"tools" is not valid JSON'),
    ]
    assert outline(conversations(body)[0]) == ["user: Sum."]
