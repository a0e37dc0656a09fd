import pytest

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
SUMMARY = asked("s", "<state_snapshot>Listed.</state_snapshot>")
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
    conversation = one(HEADER, *MESSAGES, {"$set": {"messages": [SUMMARY, MESSAGES[4]]}})
    assert outline(conversation) == OUTLINE
    assert "Listed." in conversation.events[0].text


COMPACTION = [
    SUMMARY,
    replied("ok", [{"text": "Got it. Thanks for the additional context!"}]),
    asked("c1", [{"text": "/tmp/x is full"}]),
    replied("c2", [{"functionCall": {"id": "a", "name": "ls", "args": {}}}]),
    asked("c3", [response("a", "masked")]),
    replied("c4", [{"text": "Done."}]),
]
FIRST = [asked("f", "Look around."), replied("g", "Nothing odd.")]


@pytest.mark.parametrize(
    "compaction",
    [
        [*COMPACTION, {"$patch": {"removeIds": ["f", "g", "0", "1", "2", "3", "4"]}}],
        [{"$set": {"messages": COMPACTION}}] * 2,
    ],
    ids=["patch", "set"],
)
def test_the_messages_that_a_compaction_writes_again_are_read_once(compaction):
    log = [HEADER, *FIRST, *MESSAGES, *compaction]
    assert outline(one(*log, asked("n", "Done.")))[2:] == [*OUTLINE, "user: Done."]
    assert outline(one(*log, {"$rewindTo": "c1"})) == outline(one(HEADER, *FIRST))


def test_the_opening_stays_in_its_place_when_the_tool_drops_it_and_writes_it_again():
    opening = asked("o", "<session_context>Monday.</session_context>")
    log = [HEADER, opening, *FIRST]
    assert outline(one(*log, {"$patch": {"removeIds": ["o"]}}, opening)) == outline(one(*log))


def test_calls_that_the_content_repeats_are_read_once():
    part = {"functionCall": {"id": "a", "name": "ls", "args": {}}}
    reply = replied("2", [part], toolCalls=[call("a", BATCH[0])])
    assert outline(one(HEADER, MESSAGES[1], reply))[1:] == ["assistant: ls{}", "tool: =one"]


def test_a_saved_chat_is_read():
    assert outline(one({"history": [{"role": "user", "parts": [{"text": "Hi."}]}]})) == [
        "user: Hi."
    ]
