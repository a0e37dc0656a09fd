import pytest

from ctxgc.formats.registry import read_text
from tests.formats.readers.reading import outline, payloads


def section(number, role, content):
    facts = f"**Agent ID:** a  \n**Backend Role:** {role}  \n"
    return f"### Message {number} - System\n{facts}**Content:**\n```\n{content}\n```\n\n---\n\n"


def history(total, *sections):
    head = f"# Conversation History: s\n\n- Total Messages: {total}\n- Session ID: s\n\n"
    return head + "## Full Transcript\n\n" + "".join(sections)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_content_may_hold_fences_rules_and_headers(new_session, newline):
    tricky = f"```\ncode\n```\n\n---\n\n{section(1, 'user', 'Quoted.')}End."
    sections = (
        section(1, "user", "Go."),
        section(2, "function", ""),
        section(3, "assistant", tricky),
    )
    empty, conversation = read_text(history(3, *sections).replace("\n", newline))
    assert outline(conversation) == ["user: Go.", f"assistant: {tricky}"]
    assert (empty.harmless, empty.reason[:7], conversation.id) == (True, "1 empty", "s")
    payloads(new_session, conversation)


def test_a_missing_message_is_reported_and_the_rest_is_kept():
    missing, conversation = read_text(history(3, section(1, "user", "a"), section(3, "user", "c")))
    assert missing.reason == "its heading says 3 messages, and it has 2"
    assert outline(conversation) == ["user: a", "user: c"]
