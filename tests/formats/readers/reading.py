"""Reading values as if they were a file's records."""

from ctxgc.engine.values import Dialect
from ctxgc.formats.registry import read_records
from ctxgc.formats.values import FileRecord, ParsedConversation, Skipped
from ctxgc.sessions.append import append
from tests.build import add, body, user
from tests.providers import check_anthropic, check_openai

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def read(*values):
    records = (FileRecord(f"line {number}", value) for number, value in enumerate(values, 1))
    return list(read_records(records))


def conversations(*values):
    return [found for found in read(*values) if isinstance(found, ParsedConversation)]


def one(*values):
    assert faults(*values) == []
    (conversation,) = conversations(*values)
    return conversation


def faults(*values):
    skipped = [found for found in read(*values) if isinstance(found, Skipped)]
    return [(each.place, each.reason) for each in skipped if not each.harmless]


def notes(*values):
    return [f.reason for f in read(*values) if isinstance(f, Skipped) and f.harmless]


def outline(conversation):
    """A line for each message: its role, then its parts."""
    shapes = {"thought": "({0.text})", "tool_call": "{0.tool}{0.text}", "tool_result": "={0.text}"}
    return [
        f"{m.role}: " + " | ".join(shapes.get(p.kind, "{0.text}").format(p) for p in m.parts)
        for m in (received.message for received in conversation.messages)
    ]


def payloads(new_session, conversation):
    """In both providers' formats, having checked that they are valid and need no repair."""
    session = new_session(tools=conversation.tools)
    append(session.id, conversation.messages)
    add(session, user("Go on."))
    openai, anthropic = body(session), body(session, Dialect.ANTHROPIC)
    check_openai(openai)
    check_anthropic(anthropic)
    assert "earlier call" not in str(openai)
    assert "No result was recorded" not in str(openai)
    return openai, anthropic
