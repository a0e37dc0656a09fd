from ctxgc.engine.values import Seal
from ctxgc.formats.readers.responses import RUN_BY_PROVIDER
from tests.formats.readers.reading import PIXEL, conversations, faults, one, outline, payloads

REASONING = {"type": "reasoning", "summary": [{"text": "Two."}], "encrypted_content": "gAAA"}
ITEMS = [
    {"role": "user", "content": "Compare."},
    REASONING,
    {"type": "function_call", "id": "fc", "call_id": "a", "name": "ls", "arguments": "{}"},
    {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "+x"},
    {"type": "custom_tool_call_output", "call_id": "b", "output": "done"},
    {"type": "function_call_output", "call_id": "a", "output": "a.py"},
    {"type": "web_search_call", "id": "ws", "action": {"query": "x"}},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Same."}]},
]


def test_calls_are_grouped_behind_their_reasoning(new_session):
    tools = [{"type": "function", "name": "ls", "parameters": {"type": "object"}}, {"type": "mcp"}]
    conversation = one({"input": ITEMS, "tools": tools})
    assert outline(conversation) == [
        "user: Compare.",
        'assistant: (Two.) | ls{} | patch{"input": "+x"}',
        *("tool: =done", "tool: =a.py"),
        'assistant: web_search{"query":"x"}',
        f"tool: ={RUN_BY_PROVIDER}",
        "assistant: Same.",
    ]
    assert conversation.messages[1].message.parts[0].seal is Seal.ENCRYPTED
    openai, anthropic = payloads(new_session, conversation)
    assert openai["messages"][1]["reasoning_details"][1]["data"] == "gAAA"
    assert anthropic["tools"] == [{"name": "ls", "input_schema": {"type": "object"}}]


def test_a_request_a_list_object_and_bare_items_read_alike():
    listed = one({"object": "list", "data": ITEMS})
    assert outline(one(*ITEMS)) == outline(listed) == outline(one({"input": ITEMS}))


def test_history_that_the_provider_holds_is_reported_as_missing():
    body = {
        "model": "gpt-5",
        "instructions": "Be brief.",
        "input": "Hi",
        "previous_response_id": "r",
    }
    assert outline(conversations(body)[0]) == ["system: Be brief.", "user: Hi"]
    assert [place for place, _ in faults(body)] == ["line 1, previous_response_id"]


def test_an_image_stays_an_image(new_session):
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{PIXEL}"}
    _, anthropic = payloads(new_session, one({"input": [{"role": "user", "content": [image]}]}))
    assert anthropic["messages"][0]["content"][0]["source"]["data"] == PIXEL
