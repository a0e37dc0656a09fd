from tests.formats.readers.reading import one, outline, payloads

HEADER = {"sessionId": "s", "projectHash": "p", "startTime": "2026-01-02T03:04:05Z"}


def asked(id, content):
    return {"id": id, "type": "user", "content": content}


def replied(id, content, **fields):
    return {"id": id, "type": "gemini", "content": content, "model": "gemini-3-pro", **fields}


def response(id, output):
    return {"functionResponse": {"id": id, "name": "ls", "response": {"output": output}}}


def call(id, *result):
    return {"id": id, "name": "ls", "args": {}, "result": list(result)}


BATCH = response("a", "one"), response("b", "two")
THOUGHT = {"subject": "Plan", "description": "List."}
MESSAGES = [
    asked("0", "/model pro"),
    asked("1", [{"text": "/tmp/x is full"}]),
    replied("2", "", thoughts=[THOUGHT], toolCalls=[call("a", *BATCH), call("b", *BATCH)]),
    {"id": "3", "type": "info", "content": "Update available."},
    replied("4", "Done."),
]
OUTLINE = [
    "user: /tmp/x is full",
    "assistant: (Plan\nList.) | ls{} | ls{}",
    *("tool: =one", "tool: =two", "assistant: Done."),
]


def test_a_session_in_one_object_is_read(new_session):
    conversation = one({**HEADER, "messages": MESSAGES})
    assert outline(conversation) == OUTLINE
    assert (conversation.title, conversation.model) == ("/tmp/x is full", "gemini-3-pro")
    payloads(new_session, conversation)


def test_a_log_with_its_rewrites_and_rewinds_is_the_same_session():
    conversation = one(
        HEADER,
        *MESSAGES[:2],
        replied("2", ""),
        {"$set": {"summary": "A full disk"}},
        MESSAGES[2],
        asked("r", list(BATCH)),
        *(asked("x", "Delete it."), replied("y", "Gone."), {"$rewindTo": "x"}),
        *(asked("z", "Failed."), {"$patch": {"removeIds": ["z"]}}),
        MESSAGES[4],
    )
    assert (outline(conversation), conversation.title) == (OUTLINE, "A full disk")
    assert conversation.id == one({**HEADER, "messages": MESSAGES}).id
    assert outline(conversation.so_far()) == OUTLINE[:-1]


def test_the_history_outlasts_a_compaction():
    summary = asked("s", "<state_snapshot>Listed.</state_snapshot>")
    conversation = one(HEADER, *MESSAGES, {"$set": {"messages": [summary, MESSAGES[4]]}})
    assert outline(conversation) == OUTLINE
    assert "Listed." in conversation.events[0].text


def test_calls_that_the_content_repeats_are_read_once():
    part = {"functionCall": {"id": "a", "name": "ls", "args": {}}}
    reply = replied("2", [part], toolCalls=[call("a", BATCH[0])])
    assert outline(one(HEADER, MESSAGES[1], reply))[1:] == ["assistant: ls{}", "tool: =one"]


def test_a_saved_chat_is_read():
    assert outline(one({"history": [{"role": "user", "parts": [{"text": "Hi."}]}]})) == [
        "user: Hi."
    ]
