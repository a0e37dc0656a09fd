from tests.formats.readers.reading import PIXEL, one, outline, payloads


def turn(role, *parts):
    return {"role": role, "parts": list(parts)}


def test_results_pair_by_name_and_order_and_signatures_stay_on_their_calls(new_session):
    calls = [{"functionCall": {"name": name, "args": {}}} for name in ("ls", "cat", "ls")]
    calls[0]["thoughtSignature"] = "sig"
    results = [{"functionResponse": {"name": name, "response": {}}} for name in ("cat", "ls", "ls")]
    tools = [{"functionDeclarations": [{"name": "ls", "parameters": {"type": "OBJECT"}}]}]
    contents = [
        turn("user", {"text": "Look."}),
        turn("model", {"text": "Hm.", "thought": True}, *calls),
        turn("user", *results, {"text": "And?"}),
    ]
    conversation = one({"contents": contents, "tools": tools})
    assert outline(conversation)[1] == "assistant: (Hm.) | ls{} | cat{} | ls{}"
    openai, _ = payloads(new_session, conversation)
    sent = openai["messages"][1]["tool_calls"]
    assert [m["tool_call_id"] for m in openai["messages"][2:5]] == [
        sent[n]["id"] for n in (1, 0, 2)
    ]
    assert sent[0]["extra_content"] == {"google": {"thought_signature": "sig"}}
    assert openai["tools"][0]["function"]["parameters"] == {"type": "object"}


def test_a_python_dump_reads_like_a_request():
    image = {"inline_data": {"mime_type": "image/png", "data": PIXEL}, "text": None}
    call = {"function_call": {"name": "ls", "args": {"my_path": "."}}, "function_response": None}
    contents = [turn("user", image), turn("model", call)]
    expected = ["user: [image: image/png, 1×1]", 'assistant: ls{"my_path":"."}']
    assert outline(one(*contents)) == expected
    request = {"contents": contents, "config": {"system_instruction": "Be brief."}}
    assert outline(one(request)) == ["system: Be brief.", *expected]
