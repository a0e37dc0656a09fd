from tests.formats.readers.reading import notes, one, outline, payloads

HEADER = {"type": "session", "id": "s", "cwd": "/app", "timestamp": "2026-01-02T03:04:05Z"}


def entry(id, parent, role, content=None, **fields):
    message = {"role": role, "content": content, **fields}
    return {"type": "message", "id": id, "parentId": parent, "message": message}


def thinking(**fields):
    return {"type": "thinking", "thinking": "Look.", "thinkingSignature": "sig", **fields}


CALL = {"type": "toolCall", "id": "a", "name": "ls", "arguments": {}}
LOG = [
    HEADER,
    entry("1", None, "user", "Fix it."),
    entry("2", "1", "assistant", "No."),
    entry("3", "1", "assistant", [thinking(), CALL], provider="anthropic", model="claude-opus-4-5"),
    entry("4", "3", "toolResult", [{"type": "text", "text": "a.py"}], toolCallId="a"),
    {"type": "compaction", "id": "5", "parentId": "4", "summary": "Listed."},
    entry("6", "lost", "bashExecution", command="make", output="failed", exitCode=2),
]


def test_the_newest_branch_is_read(new_session):
    conversation = one(*LOG)
    assert outline(conversation) == [
        *("user: Fix it.", "assistant: (Look.) | ls{}", "tool: =a.py"),
        "user: <environment_output>\n$ make\nfailed\nExit code 2\n</environment_output>",
    ]
    assert (conversation.id, conversation.model) == ("s", "claude-opus-4-5")
    assert "Listed." in conversation.events[0].text
    assert notes(*LOG) == ["left out messages replaced by an edit or a retry: 1"]
    _, anthropic = payloads(new_session, conversation)
    assert anthropic["messages"][1]["content"][0]["signature"] == "sig"


def test_only_claudes_signatures_are_kept_as_such():
    def raw(block, provider):
        return (
            one(HEADER, entry("1", None, "assistant", [block], provider=provider)).messages[0].raw
        )

    assert raw(thinking(), "groq")["reasoning_content"] == "Look."
    assert raw(thinking(redacted=True), "anthropic")["thinking_blocks"] == [
        {"type": "redacted_thinking", "data": "sig"}
    ]


def test_the_first_version_has_no_links():
    lines = ({"type": "message", "message": line["message"]} for line in LOG[1:3])
    assert outline(one(HEADER, *lines)) == ["user: Fix it.", "assistant: No."]
