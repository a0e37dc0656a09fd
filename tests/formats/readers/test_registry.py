from itertools import count

import pytest

from ctxgc.errors import BadInput
from ctxgc.formats.registry import read_records, read_text
from ctxgc.formats.values import FileRecord
from tests.build import assistant, user
from tests.formats.readers.reading import conversations, faults, one, outline, read

CHAT = {"messages": [user("Hi."), assistant("Hello.")]}


def test_conversations_are_read_one_at_a_time():
    numbers = count(1)
    found = read_records(FileRecord(f"item {number}", CHAT) for number in numbers)
    next(found), next(found)
    assert next(numbers) == 3


@pytest.mark.parametrize("value", [{"instruction": "Add.", "input": "1", "output": "2"}, 5, [[]]])
def test_an_unknown_format_names_the_known_ones(value):
    with pytest.raises(BadInput, match=r"not in a known format \(.*ChatGPT.*ShareGPT"):
        read(value)
    assert read_text("# Notes") is None


def test_a_damaged_record_or_message_leaves_the_rest():
    values = {"version": 1}, {"messages": [user("Hi."), 3]}, {"messages": "x"}, CHAT["messages"]
    assert faults(*values) == [
        ("line 1", "not a conversation in a known format"),
        ("line 2, message 2", "a message must be an object, not a number"),
        ("line 3", '"messages" must be a list, not text'),
    ]
    assert [len(each.messages) for each in conversations(*values)] == [1, 2]


@pytest.mark.parametrize(
    "time", [1767323045, 1767323045000, "1767323045", "2026-01-02T04:04:05+01:00"]
)
def test_times_and_roles_read_the_same_however_they_are_spelt(time):
    conversation = one({"role": " Human", "content": "Hi.", "timestamp": time})
    assert conversation.time.isoformat() == "2026-01-02T03:04:05+00:00"
    assert outline(conversation) == ["user: Hi."]


def test_an_anthropic_reply_is_not_taken_for_a_responses_item():
    reply = {
        "type": "message",
        **assistant([{"type": "thinking", "thinking": "", "signature": "s"}]),
    }
    assert one(user("Hi."), reply).format == "Anthropic messages"


def test_our_own_markdown_keeps_what_is_not_damaged():
    sections = [f"## Message 1: {role}\n\n```\nHi.\n```\n" for role in ("wizard", "user", "user")]
    unknown, cut, conversation = read_text("\n".join(["# ctxgc history\n", *sections])[:-5])
    assert (unknown.place, unknown.reason[:12]) == ("line 3", "unknown role")
    assert (cut.place, cut.reason) == ("line 15", "the file is cut off inside this message")
    assert outline(conversation) == ["user: Hi."]
