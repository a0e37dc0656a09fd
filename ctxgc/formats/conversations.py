"""Finding the conversations in a file, by its content."""

from pathlib import Path
from typing import Any

from ctxgc.engine.policy import MOST_TOKENS
from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput
from ctxgc.formats import anthropic, markdown, openai
from ctxgc.formats.files import json_values, read_file
from ctxgc.formats.jsontext import kind_of, sendable
from ctxgc.formats.values import Conversation, Json

_UNKNOWN = "not in a known format (OpenAI chat, Anthropic messages, or ctxgc's Markdown)"


def read_conversations(path: Path) -> list[Conversation]:
    """Every conversation in the file, or an error that names the place of the first fault."""
    text = read_file(path)
    if markdown.detect(text):
        return [markdown.parse(text)]
    values = json_values(text)
    if len(values) == 1 and isinstance(values[0][1], list):
        items = [(f"conversation {n}", value) for n, value in enumerate(values[0][1], 1)]
    else:
        items = [(f"line {line}" if len(values) > 1 else "", value) for line, value in values]
    if not items:
        raise BadInput("it holds no messages")
    if any(isinstance(value, dict) and "role" in value for _, value in items):
        return [read_conversation({"messages": [value for _, value in items]})]
    conversations = []
    for place, value in items:
        try:
            conversations.append(read_conversation(value))
        except BadInput as error:
            raise error.within(
                "" if error.cause == _UNKNOWN and not conversations else place
            ) from None
    return conversations


def read_conversation(body: Any) -> Conversation:
    if isinstance(body, list):
        body = {"messages": body}
    if not isinstance(body, dict) or "messages" not in body:
        raise BadInput(_UNKNOWN)
    dialect = Dialect.ANTHROPIC if anthropic.detect(body) else Dialect.OPENAI
    messages, envelope = (anthropic if dialect is Dialect.ANTHROPIC else openai).parse(body)
    if not messages:
        raise BadInput("it holds no messages")
    facts: Json = sendable(envelope)
    return Conversation(
        dialect,
        messages,
        envelope,
        id=_text(facts, "id", "conversation_id"),
        title=_text(facts, "title"),
        model=_text(facts, "model"),
        tools=read_tools(facts.get("tools")),
        reply_tokens=reply_tokens_of(facts),
    )


def reply_tokens_of(request: Json) -> int:
    reply = request.get("max_completion_tokens") or request.get("max_tokens")
    return reply if isinstance(reply, int) and 0 < reply <= MOST_TOKENS else 0


def read_tools(tools: Any) -> list[Json]:
    if tools is None:
        return []
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise BadInput(f'"tools" must be a list of objects, not {kind_of(tools)}')
    return tools


def _text(facts: Json, *keys: str) -> str:
    return next((str(facts[key]) for key in keys if isinstance(facts.get(key), str | int)), "")
