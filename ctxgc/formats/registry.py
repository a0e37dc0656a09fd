"""Telling formats apart by their content, and handing a file's records to the right reader."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput
from ctxgc.formats import anthropic, markdown, openai
from ctxgc.formats.envelope import read_tools, reply_tokens_of
from ctxgc.formats.jsontext import sendable
from ctxgc.formats.values import Conversation, Json, Record, Skipped

UNKNOWN = "not in a known format (OpenAI chat, Anthropic messages, or ctxgc's Markdown)"


def read_records(records: Iterator[Record]) -> Iterator[Conversation | Skipped]:
    """The conversations in a file's records. Raises BadInput if their format is unknown."""
    first = next(records, None)
    if first is None:
        raise BadInput("it holds no messages")
    records = chain([first], records)
    if isinstance(first.value, dict) and "role" in first.value:
        records = iter([Record("", [record.value for record in records])])
    for record in records:
        try:
            yield _conversation(record.value)
        except BadInput as error:
            if record is first and error.cause == UNKNOWN:
                raise
            yield Skipped(error.within(record.place).place, error.cause)


def read_text(text: str) -> Iterator[Conversation | Skipped] | None:
    """The conversation in a Markdown file, or None if the text is in no such format."""
    return iter([markdown.parse(text)]) if markdown.detect(text) else None


def _conversation(body: Any) -> Conversation:
    if isinstance(body, list):
        body = {"messages": body}
    if not isinstance(body, dict) or "messages" not in body:
        raise BadInput(UNKNOWN)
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
        format="Anthropic messages" if dialect is Dialect.ANTHROPIC else "OpenAI chat",
    )


def _text(facts: Json, *keys: str) -> str:
    return next((str(facts[key]) for key in keys if isinstance(facts.get(key), str | int)), "")
