import pytest

from tests.formats.readers.reading import one, outline, payloads

CALL = {"id": "a", "name": "ls", "args": {"path": "."}}
RAW_CALL = {"id": "a", "function": {"name": "ls", "arguments": '{"path":"."}'}}
BLOCKS = [
    {"type": "thinking", "thinking": "Hm.", "signature": "sig"},
    {"type": "text", "text": "Looking."},
    {"type": "tool_use", "id": "a", "name": "ls", "input": {"path": "."}},
]
MESSAGES = [
    ("human", {"content": "List."}),
    (
        "ai",
        {"content": BLOCKS, "tool_calls": [CALL], "additional_kwargs": {"tool_calls": [RAW_CALL]}},
    ),
    ("tool", {"content": "a.py", "tool_call_id": "a"}),
]


@pytest.mark.parametrize(
    "values",
    [
        [{"type": type, "data": data} for type, data in MESSAGES],
        [
            {"lc": 1, "id": ["x", f"{type.title()}Message"], "kwargs": data}
            for type, data in MESSAGES
        ],
        [
            {
                "messages": [
                    {"type": type, "additional_kwargs": {}, **data} for type, data in MESSAGES
                ]
            }
        ],
    ],
    ids=["messages_to_dict", "dumpd", "graph state"],
)
def test_every_shape_gives_each_call_once(new_session, values):
    conversation = one(*values)
    expected = ["user: List.", 'assistant: (Hm.) | Looking. | ls{"path":"."}', "tool: =a.py"]
    assert outline(conversation) == expected
    assert payloads(new_session, conversation)[1]["messages"][1]["content"] == BLOCKS


def test_old_versions_have_calls_only_among_the_extras():
    data = {"content": "", "additional_kwargs": {"tool_calls": [RAW_CALL]}}
    assert outline(one({"type": "ai", "data": data})) == ['assistant: ls{"path":"."}']
