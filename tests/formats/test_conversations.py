import json

import pytest

from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput
from ctxgc.formats.conversations import read_conversations
from tests.build import assistant, call, result, system, user
from tests.formats.readers.reading import conversations, faults, one, outline

MESSAGES = [user("Café\u2028au lait?"), assistant("Oui.")]
CLEAN = json.dumps({"messages": MESSAGES}, ensure_ascii=False, indent=1)
LINES = "\n\n".join(json.dumps(message, ensure_ascii=False) for message in MESSAGES)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "log.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_conversations(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\u2028", "\\u2028").encode("cp1252"),
        CLEAN.replace("\n", "\r\n") + "\r\n\r\n",
        json.dumps(MESSAGES),
        json.dumps([{"messages": MESSAGES}]),
        LINES,
    ],
    ids=["bom", "utf-16", "no bom", "cp1252", "crlf", "bare list", "list of one", "lines"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    (conversation,) = read(content)
    assert [received.raw for received in conversation.messages] == MESSAGES


def test_an_object_may_list_the_conversations(read):
    assert len(read(json.dumps({"count": 2, "chats": [{"messages": MESSAGES}] * 2}))) == 2


def test_each_line_may_be_a_conversation(read):
    line = json.dumps({"messages": MESSAGES})
    assert len(read(f"{line}\n{line}\n")) == 2


@pytest.mark.parametrize(
    ("extra", "dialect"),
    [
        ({}, Dialect.OPENAI),
        ({"system": "Be kind."}, Dialect.ANTHROPIC),
        ({"tools": [{"name": "ls", "input_schema": {}}]}, Dialect.ANTHROPIC),
        ({"model": "claude-sonnet-4-5", "max_tokens": 100}, Dialect.ANTHROPIC),
    ],
)
def test_the_format_is_told_from_the_content(read, extra, dialect):
    assert read(json.dumps({"messages": MESSAGES, **extra}))[0].dialect is dialect


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("  \n", "the file is empty"),
        ('{"messages": [\n{"role": "us', "line 2, column 10: the JSON is cut off"),
        ('{"messages": [{"role": "user"},\n{"role": "us', "line 2, column 10: the JSON is cut"),
        ("name,age", "not in a known format"),
        ('{"rows": []}', "not in a known format (Anthropic messages, ATIF"),
        ('{"messages": []}', "it holds no messages"),
        ('{"messages": {}}', '"messages" must be a list, not an object'),
        ('[{"role": "user"}, 3]', "item 2: a message must be an object, not a number"),
        ('[{"role": "user"}, {"content": "x"}]', 'item 2: it has no "role"'),
        ('[{"role": "wizard"}]', "item 1: unknown role 'wizard'"),
        ('[{"role": "user", "content": 5}]', 'item 1: "content" must be text, a list or null'),
        ('[{"role": "user", "text": "x"}]', 'item 1: it has "text" and no "content"'),
        ('[{"role": "user", "message": {"content": "x"}}]', 'item 1: it has "message" and no'),
        ('[{"role": "user", "Content": "x"}]', 'item 1: it has "Content" and no "content"'),
        ('[{"role": "tool", "output": "x"}]', 'item 1: it has "output" and no "content"'),
        ('["Привет"]'.encode("cp1251"), "line 1, column 3: it holds bytes that are not valid"),
        (
            '[{"role": "assistant", "tool_calls": [{}]}]',
            "item 1, tool call 1: a tool call has no",
        ),
        ('[{"role": "user", "score": NaN}]', "item 1: nan is not a JSON number"),
        (
            '[{"role": "user", "x": ' + "[" * 200 + "]" * 200 + "}]",
            "item 1: nested more than 100",
        ),
        ("[" * 100_000, "line 1: nested too deeply"),
        ('["é'.encode() + b'\xff"]', "line 1, column 4: it holds bytes that are not valid"),
    ],
    ids=range(21),
)
def test_a_fault_is_named_with_its_place(read, content, error):
    with pytest.raises(BadInput) as raised:
        read(content)
    assert str(raised.value).startswith(error)


@pytest.mark.parametrize("spelt", ["500", "500.0", '"500"'])
def test_the_length_of_the_reply_is_read_however_it_is_spelt(read, spelt):
    assert read(f'{{"max_tokens": {spelt}, {CLEAN[1:]}')[0].reply_tokens == 500


def test_a_comma_after_the_last_item_is_named(read):
    with pytest.raises(BadInput, match=r"line 1, column 17: .*a comma before '}'"):
        read('{"messages": [],}' + " " * 200)


def test_markdown_is_read_with_old_mac_line_ends_and_a_stray_nul(read):
    message = "### Message 1 - u\n**Backend Role:** user\n**Content:**\n```\nHi\x00\n```\n"
    (conversation,) = read(f"# Conversation History: s\n\n{message}".replace("\n", "\r"))
    assert conversation.messages[0].raw == user("Hi\x00")


def test_a_field_beside_the_messages_that_is_no_json_costs_only_itself():
    body = {"messages": MESSAGES, "reward": float("nan"), "seed": 1}
    assert faults(body) == [('line 1, "reward"', "nan is not a JSON number")]
    assert [(len(c.messages), c.envelope) for c in conversations(body)] == [(2, {"seed": 1})]


def test_a_text_is_read_whatever_the_case_of_its_type_or_the_fields_beside_it():
    blocks = [{"type": "TEXT ", "text": "Hi"}]
    assert outline(one({"chat_messages": [{"sender": "human", "content": blocks}]})) == ["user: Hi"]
    assert outline(one({"contents": [{"parts": [{"text": "Hi", "note": 1}]}]})) == ["user: Hi"]


@pytest.mark.parametrize("among", [[], [system("Be kind.")]])
def test_system_text_beside_openai_messages_is_read_once(among):
    messages = [*among, user("Go."), assistant(None, call("a", "ls")), result("a", "Done.")]
    conversation = one({"system": "Be kind.", "messages": messages})
    assert outline(conversation)[:2] == ["system: Be kind.", "user: Go."]


@pytest.mark.parametrize("time", [3.2, 1200, True])
def test_a_duration_is_not_taken_for_a_time(time):
    assert one(user("Hi.") | {"time": time}).time is None


@pytest.mark.parametrize(
    "content",
    [
        '{"messages": [{"who": "me", "says": "Hi."}]}',
        '{"event": 1}\nnot JSON\n{"event": 2}\n{"event": 3}\n',
        '{"role": "user", "message": {"content": "Hi."}}',
    ],
)
def test_an_unknown_format_is_called_that(read, content):
    with pytest.raises(BadInput, match=r"not in a known format \(.*Gemini CLI.*Langfuse"):
        read(content)
